"""Reviews belong to the incident, and give its map files and training labels."""

import csv
import json
import shutil
import zipfile
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pytest

from uav_detector.datasets.loading import load_dataset
from uav_detector.replay.incident import Incident
from uav_detector.sightings.review import compute_list_key

from support import cards
from support.incidents import read_features, replay, save_review, write_strip


@pytest.fixture(scope="module")
def card(tmp_path_factory):
    """Both people are in every photo."""
    directory = tmp_path_factory.mktemp("card")
    for index in range(3):
        cards.write_photo(directory / f"DJI_{index}_T.JPG", 3 * index, 35 + 6 * index, 55, 0)
    return directory


@pytest.fixture(scope="module")
def finished_result(card, tmp_path_factory):
    return replay(card, tmp_path_factory.mktemp("result"), candidates=3).directory


@pytest.fixture
def out(finished_result, tmp_path):
    return shutil.copytree(finished_result, tmp_path / "out")


def read_verdicts(directory):
    return {key: row["review"] for key, row in read_features(directory).items()}


def test_reviews_merge_and_a_conflict_stays_on_the_map(out, tmp_path, run):
    first = save_review(out, tmp_path / "a.json", "A", s1="confirmed", s2="rejected")
    second = save_review(out, tmp_path / "b.json", "B", s1="rejected")
    status, _, errors = run("sightings", out, "--review", first, "--review", second)
    assert status == 0 and "reviewers disagree on sightings 1" in errors
    assert read_verdicts(out) == {1: "conflict"}
    assert "person 1 (conflict)" in (out / "sightings.gpx").read_text()


@pytest.mark.parametrize("start_second", [600, 3500])
def test_new_evidence_reopens_a_rejected_sighting(out, tmp_path, run, start_second):
    """It joins the sighting after 10 minutes, and becomes a related one after 58."""
    review, decisions = tmp_path / "a.json", {key: {"verdict": "rejected"} for key in "12"}
    key = compute_list_key(out / "sightings.jsonl")
    review.write_text(json.dumps({"format_version": 1, "list": key, "decisions": decisions}))
    assert (
        run("sightings", out / "sightings.jsonl", "--review", review, "--out", tmp_path / "b")[0]
        == 0
    )
    assert read_verdicts(tmp_path / "b") == read_verdicts(out) == {}
    replay(write_strip(tmp_path / "card", 0, start_second), out, append=True)
    assert sorted(read_verdicts(out).values()) == [""] * (start_second > 600) + ["reopened"]
    assert run("sightings", out, "--review", review)[0] == 0
    (key,) = (key for key, verdict in read_verdicts(out).items() if verdict == "reopened")
    crop_counts = {s.id: 1 + len(s.other_crops) for s in Incident(out).read_sightings()}
    assert crop_counts[key] == (2 if start_second == 600 else 1)
    run("sightings", out, "--review", save_review(out, review, **{f"s{key}": "rejected"}))
    assert key not in read_verdicts(out)


def test_a_review_of_another_incident_is_refused(out, tmp_path, run_expecting_error):
    review = save_review(out, tmp_path / "a.json", s1="rejected")
    review.write_text(json.dumps(json.loads(review.read_text()) | {"incident": "other"}))
    assert "another incident" in run_expecting_error("sightings", out, "--review", review)


def test_a_copy_holds_the_report_track_and_coverage(out, tmp_path, run):
    final = tmp_path / "final"
    assert run("sightings", out, "--out", final)[0] == 0
    assert (final / "report.html").read_bytes() == (out / "report.html").read_bytes()
    with zipfile.ZipFile(final / "sightings.kmz") as archive:
        kml = ElementTree.fromstring(archive.read("doc.kml"))
        assert archive.read("pictures/1-0.jpg") == (final / "crops/1.jpg").read_bytes()
    assert [len(kml.findall(f".//{{*}}{tag}")) for tag in ("Point", "LineString")] == [2, 3]
    assert kml.findall(".//{*}Polygon") and "<img" in kml.findtext(".//{*}description")
    waypoints = ElementTree.parse(final / "sightings.gpx").findall("{*}wpt")
    latitudes = {row["latitude"] for row in read_features(final).values()}
    assert {float(waypoint.get("lat")) for waypoint in waypoints} == latitudes
    features = json.loads((final / "caltopo.geojson").read_text())["features"]
    titles = {feature["properties"]["title"] for feature in features}
    assert titles == {"person 1", "person 2", "flight", "seen, probability of detection unknown"}

    assert run("sightings", out, "--out", final, "--overwrite", "--since", "2024-06-01")[0] == 0
    assert json.loads((final / "caltopo.geojson").read_text())["features"] == []


def test_a_nodes_file_gets_a_report_and_keeps_its_review_while_it_grows(out, tmp_path, run):
    lines = (out / "sightings.jsonl").read_text().splitlines()
    records = [
        json.dumps({k: v for k, v in json.loads(line).items() if k != "incident"}) for line in lines
    ]
    path, review = tmp_path / "node.jsonl", tmp_path / "review.json"
    path.write_text("\n".join(records[:2]))
    review.write_text(
        json.dumps(
            Incident.open(path).read_review().with_decision("1", "confirmed", "=1").to_json()
        )
    )
    path.write_text("\n".join(records))
    assert run("sightings", path, "--review", review, "--out", tmp_path / "final")[0] == 0
    assert "person 2" in (tmp_path / "final/report.html").read_text("utf-8")
    rows = csv.DictReader((tmp_path / "final/sightings.csv").read_text().splitlines())
    assert {row["id"]: row["review"] + row["note"] for row in rows} == {
        "1": "confirmed'=1",
        "2": "",
    }


def test_a_confirmed_candidate_and_a_marked_person_become_sightings(out, tmp_path):
    incident = Incident(out)
    candidate = next(c for c in incident.read_candidates() if not c.promoted)
    before = read_verdicts(out)
    incident.merge_review(incident.read_review().with_decision(f"C{candidate.id}", "confirmed"))
    incident.write_outputs()
    marked_id = incident.add_manual_sighting(replace(incident.read_sightings()[0], origin=""))
    replay(write_strip(tmp_path / "card", 0, 3500), out, append=True, candidates=3)
    assert marked_id == len(before) + 2
    verdicts = read_verdicts(out)
    assert [key for key in sorted(verdicts) if verdicts[key]] == [marked_id - 1, marked_id]
    assert read_features(out)[marked_id - 1]["latitude"] == candidate.latitude
    (stored,) = (c for c in Incident(out).build_report().candidates if c.id == candidate.id)
    assert stored.promoted and stored.crop == candidate.crop


def test_the_id_of_a_candidate_that_a_killed_run_promoted_is_not_reused(out, tmp_path):
    incident = Incident(out)
    candidate = incident.read_candidates()[0]
    incident.merge_review(incident.read_review().with_decision(f"C{candidate.id}", "confirmed"))
    incident.write_outputs()
    incident.candidates_path.unlink()
    replay(write_strip(tmp_path / "card", 0, 600, photo_count=1), out, append=True, candidates=3)
    assert min(c.id for c in Incident(out).read_candidates()) > candidate.id


@pytest.mark.parametrize("verdict", ["confirmed", "rejected"])
def test_labels_ignore_everything_that_was_not_decided(card, out, tmp_path, run, verdict):
    moved = shutil.copytree(card, tmp_path / "moved/DCIM")
    options = (
        "--review",
        save_review(out, tmp_path / "a.json", s1=verdict),
        "--out",
        tmp_path / "set",
    )
    assert run("sightings", out, *options, "--labels-from", moved.parent)[0] == 0
    (sample,) = load_dataset(tmp_path / "set/labels/infrared", "all").samples
    (box,) = (sighting.box for sighting in Incident(out).read_sightings() if sighting.id == 1)
    assert sample.labels.boxes.ravel().tolist() == pytest.approx(box * (verdict == "confirmed"))
    is_used = np.ones((512, 640), bool)
    for left, top, right, bottom in sample.labels.ignored.round().astype(int):
        is_used[top:bottom, left:right] = False
    rows, columns = np.nonzero(is_used)
    assert [columns.min(), rows.min(), columns.max(), rows.max()] == pytest.approx(box, abs=8)
    assert is_used[round(box[1]) : round(box[3]), round(box[0]) : round(box[2])].all()


def test_labels_from_another_card_with_the_same_names_are_refused(
    out, tmp_path, run_expecting_error
):
    for index in range(3):
        cards.write_photo(tmp_path / f"other/DJI_{index}_T.JPG", 99, 35 + 6 * index, 55, 0)
    review = save_review(out, tmp_path / "a.json", s1="confirmed")
    options = ("--review", review, "--labels-from", tmp_path / "other", "--out", tmp_path / "set")
    assert "--labels-from must name the source" in run_expecting_error("sightings", out, *options)
    assert not (tmp_path / "set").exists()
