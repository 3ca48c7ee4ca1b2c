"""The report in a real browser, opened as a file."""

import base64
import csv
import json
import random
from xml.etree import ElementTree

import pytest

from uav_detector.cli.main import main
from uav_detector.report import items
from uav_detector.sightings.review import CONFIRMED, REJECTED, Decision, parse_review

from support import cards
from support.browser import wait_until
from support.fake import FAKE
from support.reports import NO_POSITION, START_TIME, build_candidate, build_sighting

MARKUP = "<img src=x onerror=alert(1)>"


def build_sightings(count):
    return [build_sighting(sighting_id) for sighting_id in range(1, count + 1)]


def read_saved_review(page):
    return parse_review(json.loads(page.save_file("json").read_bytes()), "the saved review")


@pytest.fixture(scope="module")
def replayed_report(tmp_path_factory):
    directory = tmp_path_factory.mktemp("report")
    card_directory, output_directory = directory / "card" / MARKUP, directory / MARKUP
    cards.write_survey(card_directory / "<i>'&")
    for path in sorted(card_directory.rglob("*.JPG"))[4:]:
        path.unlink()
    arguments = [card_directory, "--out", output_directory, "--model", FAKE]
    assert main(["replay", *map(str, arguments)]) == 0
    return output_directory / "report.html"


def test_decisions_update_the_headline_survive_a_reload_and_are_saved(page):
    page.open_report(build_sightings(3))
    page.press_keys("nred <b>coat\ncr")
    page.open_file(page.path)
    assert page.get_text("#tally") == "1 confirmed, 1 rejected, 1 to review"
    assert page.get_text("[data-category=confirmed]").split() == [
        "1",
        "person",
        "confirmed",
        "Show",
    ]
    assert page.get_text("[data-category=possible] b") == "1"
    review = read_saved_review(page)
    assert review.get_decision("1", 0) == Decision(CONFIRMED, "red <b>coat")
    assert review.get_decision("2", 0) == Decision(REJECTED, "")
    assert (page.download_directory / "Grimsel-day-2-review.json").exists()


def test_undo_reverts_decisions_in_reverse_order_even_after_a_reload(page):
    page.open_report(build_sightings(4))
    page.press_keys("crjkkkr")  # confirm 1, reject 2, return to 1 and reject it
    assert page.get_statuses() == {"1": REJECTED, "2": REJECTED}
    page.open_file(page.path)
    for expected in ({"1": CONFIRMED, "2": REJECTED}, {"1": CONFIRMED}, {}, {}):
        page.press_keys("u")
        assert page.get_statuses() == expected


def test_accidental_input_decides_nothing(page):
    page.open_report(build_sightings(12))
    page.run_script("scrollTo(0, 1500)")
    page.press_keys("r")
    assert page.get_statuses() == {} and "out of view" in page.get_text("#message")
    for index in range(4):
        event = {"type": "keyDown", "key": "R", "modifiers": 8, "autoRepeat": index > 0}
        page.browser.execute_cdp_cmd("Input.dispatchKeyEvent", event)
    assert page.get_statuses() == {"1": REJECTED}
    page.create_actions().double_click(page.find_element("#item-2 [data-action=confirm]")).perform()
    assert page.get_statuses() == {"1": REJECTED, "2": CONFIRMED}
    page.create_actions().double_click(page.find_element("[data-action=undo]")).perform()
    page.press_keys(" \n")
    assert page.get_statuses() == {"1": REJECTED}


def test_a_key_past_the_last_pending_sighting_overwrites_nothing(page):
    page.open_report(
        build_sightings(3), review=page.review.with_decision("2", CONFIRMED, reviewer="A")
    )
    page.press_keys("rcrr")
    assert page.get_statuses() == {"1": REJECTED, "2": CONFIRMED, "3": CONFIRMED}


def test_a_loaded_review_merges_and_a_conflict_is_shown_until_resolved(page):
    page.open_report(build_sightings(3))
    page.press_keys("r")
    other = page.review.with_decision("1", CONFIRMED, MARKUP, "B").with_decision(
        "2", REJECTED, reviewer="B"
    )
    assert "1 conflict" in page.load_review(other.to_json(), "utf-16")
    assert "for 0 sightings" in page.load_review(other.to_json(), "utf-8-sig")
    page.open_file(page.path)
    assert page.get_statuses() == {"1": "conflict", "2": REJECTED}
    assert f"B: confirmed – {MARKUP}" in page.get_text("#item-1 .reviews")  # noqa: RUF001
    page.press_keys("nunsure\n")
    assert page.get_statuses()["1"] == "conflict"
    page.press_keys("c")
    decision = read_saved_review(page).merge(other).get_decision("1", 0)
    assert decision.verdict == CONFIRMED and MARKUP in decision.note
    page.press_keys("u")
    assert page.get_statuses()["1"] == "conflict"


def test_a_local_confirmation_follows_its_sighting_through_a_merge(page):
    page.open_report(build_sightings(3))
    page.press_keys("jcr")
    page.open_report([build_sighting(1, former_ids=[2, 3])])
    assert page.get_statuses() == {"1": CONFIRMED}
    page.press_keys("jr")
    assert page.get_statuses() == {"1": REJECTED}
    page.press_keys("u")
    assert page.get_statuses() == {"1": CONFIRMED}


def test_an_unusable_review_file_is_refused_with_its_cause(page):
    page.open_report(build_sightings(1))
    valid = page.review.with_decision("1", CONFIRMED).to_json()
    for content, cause in [
        (valid | {"incident": "0" * 16}, "another incident"),
        (valid | {"format_version": 99}, "format_version is 99"),
        (valid | {"entries": [*valid["entries"], {"id": "a", "target": 1}]}, "entries[1].target"),
        ({"type": "FeatureCollection"}, "not a review file"),
        (json.dumps(valid)[:-9], "not valid UTF-8 JSON"),
    ]:
        assert cause in page.load_review(content)
    assert page.get_statuses() == {}
    page.load_review(
        {"format_version": 1, "list": valid["incident"], "decisions": {1: {"verdict": REJECTED}}}
    )
    assert page.get_statuses() == {"1": REJECTED}


def test_the_script_and_python_agree_on_the_status_of_merged_reviews(page):
    generator, reviews = random.Random(0), [page.review] * 3
    for _ in range(150):
        index, other = generator.sample(range(3), 2)
        reviews[index] = reviews[index].with_decision(
            str(generator.randint(1, 40)),
            generator.choice([CONFIRMED, REJECTED, REJECTED, ""]),
            reviewer=f"R{index}",
            revision=generator.randint(0, 1),
        )
        if generator.random() < 0.1:
            reviews[index] = reviews[index].merge(reviews[other])
    merged = reviews[0].merge(reviews[1]).merge(reviews[2])
    page.open_report([build_sighting(index, revision=1) for index in range(1, 41)])
    page.load_review(merged.to_json())
    expected = {str(index): merged.get_decision(str(index), 1).verdict for index in range(1, 41)}
    assert set(expected.values()) == {"", CONFIRMED, REJECTED, "conflict", "reopened"}
    assert page.get_statuses() == {key: status for key, status in expected.items() if status}


def test_saved_files_hold_every_sighting_or_name_the_omitted(page, monkeypatch):
    monkeypatch.setattr(items, "MAX_SIGHTING_CARDS", 3)
    sightings = [*build_sightings(2), build_sighting(3, **NO_POSITION), build_sighting(4)]
    page.open_report(sightings, candidates=[build_candidate(1), build_candidate(2)])
    page.press_keys("n=1+1 <&>\ncr")
    page.find_element("[data-tab=candidates]").click()
    assert page.get_text("#item-C1 h3").split() == ["C1", "1.6", "m"]
    page.press_keys("rc")
    features = json.loads(page.save_file("geojson").read_bytes())["features"]
    titles = [feature["properties"]["title"] for feature in features]
    assert titles == ["person 1", "person 4", "candidate C2"]
    assert "1 rejected; 1 with no latitude and longitude (person 3)" in page.get_text("#message")
    waypoint, *_ = ElementTree.parse(page.save_file("gpx")).findall("{*}wpt")
    assert float(waypoint.get("lat")) == sightings[0].latitude
    assert waypoint.findtext("{*}desc").endswith("confirmed on review, =1+1 <&>")
    assert len(ElementTree.parse(page.save_file("kml")).findall(".//{*}Placemark")) == 3
    rows = list(csv.DictReader(page.save_file("csv").read_text("utf-8-sig").splitlines()))
    assert [row["id"] for row in rows] == ["1", "2", "3", "4", "C2"]
    assert rows[0]["note"] == "'=1+1 <&>"


def test_sites_related_sightings_and_the_date_filter(page):
    two_days_later = dict.fromkeys(("first_time", "last_time"), START_TIME + 2 * 86_400)
    page.open_report(
        [
            build_sighting(1, related_ids=[3]),
            build_sighting(2, east=40_000, first_time=0, last_time=0),
            build_sighting(3, related_ids=[1], **two_days_later),
        ]
    )
    assert page.get_view_box(".site.current svg")[2] < 200
    page.press_keys("j")
    assert page.get_text(".site.current h3").startswith("Site 2")
    assert page.get_text("#item-2 figcaption") == "time unknown"
    page.find_element("#date-filter option:last-child").click()
    assert [page.find_element(f"#item-{n}").is_displayed() for n in "123"] == [False, True, True]
    page.find_element("#item-3 .related a").click()
    assert page.get_text("article.current h3").startswith("person 1")


def test_a_failing_store_is_reported_and_retried_and_refresh_keeps_the_undo_history(page):
    """The console's use of the script, with a store in the page."""
    page.open_report(build_sightings(3))
    refreshed_html = page.path.read_text("utf-8")
    page.open_report(build_sightings(2))
    html = page.path.read_text("utf-8").replace("startReview(createLocalStore);", "")
    page.path.write_text(html.replace("Content-Security-Policy", ""), "utf-8")
    page.open_file(page.path)
    page.run_script("""window.saved = []; window.isOffline = true;
        window.review = startReview(() => ({isShared: true, subscribe() {}, async save({entries}) {
            if (isOffline) throw new Error("offline");
            saved.push(...entries.map(entry => entry.verdict));
        }}))""")
    page.press_keys("cr")
    assert "offline" in page.get_text("#store-error")
    page.run_script("isOffline = false; review.refresh(arguments[0])", refreshed_html)
    page.press_keys("u")
    assert page.get_text("#tally") == "1 confirmed, 0 rejected, 2 to review"
    assert wait_until(lambda: page.run_script("return saved")) == [CONFIRMED, REJECTED, ""]


@pytest.mark.parametrize("width", [1300, 375])
def test_the_map_and_the_images_zoom_and_nothing_overflows(page, replayed_report, width):
    page.open_file(replayed_report, width)
    assert page.get_text("h1") == MARKUP and page.get_text(".scale").endswith(" m")
    whole = page.get_view_box(".map svg")
    page.find_element("[data-zoom='2']").click()
    zoomed = page.get_view_box(".map svg")
    assert zoomed[2] == pytest.approx(whole[2] / 2)
    page.create_actions().drag_and_drop_by_offset(page.find_element("canvas"), -50, 0).perform()
    expected_shift = 50 * zoomed[2] / page.find_element(".map").size["width"]
    assert page.get_view_box(".map svg")[0] - zoomed[0] == pytest.approx(expected_shift, rel=0.05)

    page.press_keys("e")
    assert min(page.get_view_box(".stage svg")[2:]) < 256
    assert "DJI_00" in page.get_text("dialog .caption")
    page.press_keys("f")
    assert page.get_view_box(".stage svg")[2] >= 640
    page.find_element("[data-action=close]").click()
    for tab in ("flights", "sightings"):
        page.find_element(f"[data-tab={tab}]").click()
        assert page.run_script("return document.documentElement.scrollWidth") <= width
    if width > 500:
        assert base64.b64decode(page.browser.print_page()).startswith(b"%PDF")
