"""The console's pages in Chromium."""

from contextlib import closing
from dataclasses import replace

import pytest

from uav_detector.frame import Frame
from uav_detector.pipeline import Pipeline, PipelineConfig
from uav_detector.replay.incident import Incident
from uav_detector.sightings.review import CONFIRMED, REJECTED
from uav_detector.web.live_console import LiveConsole

from support.browser import open_browser, set_viewport, wait_until
from support.console import build_sighting, run_console, send_request, write_card
from support.fake import target_frame

COUNT_TONES = """
window.toneCount = 0;
const start = OscillatorNode.prototype.start;
OscillatorNode.prototype.start = function (time) { toneCount++; start.call(this, time); };
"""


class Page:
    def __init__(self, browser):
        self.browser = browser

    def get_text(self, selector):
        """Empty if the element is absent or hidden."""
        script = """const element = document.querySelector(arguments[0]);
            return element?.checkVisibility() ? element.textContent : ''"""
        return self.browser.execute_script(script, selector)

    def wait_for_text(self, selector, expected):
        wait_until(lambda: expected in self.get_text(selector), 60)

    def find_element(self, selector):
        script = """const element = document.querySelector(arguments[0]);
            return element?.checkVisibility() && element"""
        return wait_until(lambda: self.browser.execute_script(script, selector), 60)

    def assert_fits_phone_without_errors(self):
        assert self.browser.execute_script("return document.body.scrollWidth") <= 390
        assert not self.browser.get_log("browser")


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with open_browser(tmp_path_factory.mktemp("downloads")) as browser:
        yield Page(browser)


def test_a_volunteer_adds_a_card_reviews_it_and_marks_a_person(page, tmp_path):
    card = write_card(tmp_path / "card & 'copy'")
    set_viewport(page.browser, 1300)
    with run_console(tmp_path) as port:
        page.browser.get(f"http://127.0.0.1:{port}/")
        page.find_element("#create input").send_keys("Grimsel\n")
        page.wait_for_text("#share", "Share")
        page.find_element("#browse").click()
        page.find_element("#chooser input").clear()
        page.find_element("#chooser input").send_keys(f"{card}\n")
        page.wait_for_text("#chooser ul", "DCIM")
        page.find_element("#chooser [value=choose]").click()
        page.wait_for_text("#flight-list", "card & 'copy': 3 images")
        page.find_element(".job[data-state=finished] a").click()

        page.find_element("#item-1 [data-action=confirm]").click()
        incident = Incident(tmp_path / "Grimsel")
        wait_until(lambda: incident.read_review().get_decision("1").verdict == CONFIRMED)
        other = incident.read_review().with_decision("1", REJECTED, "<b>a rock", "Ben")
        send_request(port, "/api/review", other.to_json()).parse_json()
        page.wait_for_text("#item-1[data-status=conflict]", "<b>a rock")

        set_viewport(page.browser, 390)
        page.browser.get(f"http://127.0.0.1:{port}/photos")
        page.find_element("#photo-filter").send_keys("With no")
        page.wait_for_text("#photo-caption", "DJI_0003_T.JPG")
        page.find_element("#photo-stage image")
        page.find_element("#photo-stage").click()
        page.wait_for_text("#mark-position", "-41.2996")
        page.find_element("#mark .primary").click()
        page.wait_for_text("#photo-hint", "Added person 2")
        page.assert_fits_phone_without_errors()
        page.find_element("#photo-hint a").click()
        page.find_element("#item-2.current[data-status=confirmed]")
        page.assert_fits_phone_without_errors()
        page.browser.get("about:blank")


def test_the_live_page_alerts_for_a_new_person_and_survives_a_restart(page, fake):
    set_viewport(page.browser, 390)
    earlier = build_sighting(1)
    with closing(LiveConsole(0, earlier=[earlier])) as console:
        page.browser.get(console.urls[0])
        page.browser.execute_script(COUNT_TONES)
        page.find_element("#sound").click()
        page.wait_for_text("#sound", "Sound is on")
        page.wait_for_text("#sightings ol", "person 1")
        console.on_frame(Pipeline(PipelineConfig(fake)).process(Frame(target_frame())))
        wait_until(lambda: page.browser.execute_script("return frame?.boxes.length") == 3)
        unlocated = {"position": None, "error_radius": None, "latitude": None, "longitude": None}
        console.on_sightings({2: replace(earlier, id=2, class_name="<i>van", **unlocated)})
        page.wait_for_text("#sightings ol", "<i>van 2No position")
        assert (page.get_text("#alert"), page.browser.execute_script("return toneCount")) == ("", 1)

        console.on_sightings({3: replace(earlier, id=3)})
        page.wait_for_text("#alert", "New: person 346.500000, 8.250000within 5 m")
        assert page.browser.execute_script("return toneCount") > 1
        page.assert_fits_phone_without_errors()
        page.find_element("#alert button").click()
        assert not page.get_text("#alert")
    page.wait_for_text("#link-lost", "No connection")
    with closing(LiveConsole(console.port, earlier=[earlier])) as console:
        console.on_sightings({4: replace(earlier, id=4)})  # before the page has reconnected
        page.wait_for_text("#alert", "New: person 4")
        assert "more new" not in page.get_text("#alert")
        page.browser.get("about:blank")
