"""Appending, resuming and overwriting lose no sighting, and change no id."""

import shutil

import pytest

from uav_detector import UavDetectorError
from uav_detector.core import outputs
from uav_detector.inference.detector import Detector
from uav_detector.replay.incident import Incident
from uav_detector.sinks.annotated import AnnotatedImages

from support import cards
from support.bags import create_drifting_frame, write_mcap
from support.incidents import (
    FAKE_MODELS,
    find_person_index,
    read_lines,
    read_people,
    read_visible_files,
    replay,
    write_strip,
)


@pytest.fixture(scope="module")
def first_card(tmp_path_factory):
    return write_strip(tmp_path_factory.mktemp("first"), 0)


@pytest.fixture(scope="module")
def second_card(tmp_path_factory):
    return write_strip(tmp_path_factory.mktemp("second"), 1, start_second=600)


@pytest.fixture(scope="module")
def finished_result(second_card, tmp_path_factory):
    return replay(second_card, tmp_path_factory.mktemp("result")).directory


@pytest.fixture
def out(finished_result, tmp_path):
    """A result in which sighting 1 is person 1."""
    return shutil.copytree(finished_result, tmp_path / "out")


def test_an_append_keeps_ids_and_skips_known_files(first_card, out, tmp_path, run):
    assert run("replay", first_card, "--out", out, "--append", *FAKE_MODELS)[0] == 0
    copy = shutil.copytree(first_card, tmp_path / "copy")
    (copy / "DJI_0000_T.JPG").rename(copy / "renamed.jpg")
    result = replay([copy, first_card], out, append=True)
    assert result.is_complete and "already in flight 2" in result.warnings[0]
    assert read_people(out) == {1: (1, 3), 2: (0, 3)} and result.summary["frames"] == 6
    rows = [
        (line["flight"], *(d["sighting"] for d in line["detections"])) for line in read_lines(out)
    ]
    assert rows == [(1, 1)] * 3 + [(2, 2)] * 3


def test_a_card_that_has_gained_photos_adds_only_those(out, tmp_path):
    card = write_strip(tmp_path / "card", 1, start_second=600, photo_count=4)
    assert replay(card, out, append=True).summary["frames"] == 4
    assert read_people(out) == {1: (1, 4)}


def test_older_photos_are_skipped_by_date(first_card, second_card, tmp_path):
    replay([first_card, second_card], tmp_path, since="2024-05-23T07:05+12:00")
    assert read_people(tmp_path) == {1: (1, 3)}
    with pytest.raises(UavDetectorError, match="older than --since"):
        replay(second_card, tmp_path, since="2025-01-01", overwrite=True)


def test_a_video_is_identified_with_its_subtitles(tmp_path):
    video = cards.write_video(tmp_path / "DJI_0001_T.MP4", seconds=1)
    copy = shutil.copy(video, tmp_path / "a.mp4")
    result = replay([video, copy], tmp_path / "out")
    assert "a.mp4 is skipped: it is a copy" in result.warnings[0]
    incident = Incident(tmp_path / "out")
    assert sorted(incident.flights[0].files) == ["DJI_0001_T.MP4", "DJI_0001_T.SRT"]
    assert incident.find_source_file(1, video.name) == video


def test_bags_photos_and_copies_may_share_one_tree(first_card, tmp_path):
    tree = tmp_path / "tree"
    for name in ("a", "b"):
        shutil.copytree(first_card, tree / name)
        write_mcap(tree / name / "flight.mcap", range(2), pixels=create_drifting_frame)
    (tree / "c").mkdir()
    write_mcap(tree / "c/flight.mcap", range(2, 3), pixels=create_drifting_frame)
    summary = replay(tree, tree / "out").summary
    assert [flight["frames"] for flight in summary["flights"]] == [3, 2, 1]
    assert (tree / "out/bag-2").is_dir() and (tree / "out/bag-3").is_dir()
    assert replay(tree, tree / "out", append=True).summary["frames"] == 6


def test_a_resume_keeps_ids_and_repeats_no_inference(tmp_path, monkeypatch):
    card = cards.write_survey(tmp_path / "card", wrong=8, off=(3, -2))
    out, calls, find = tmp_path / "out", [], Detector.find
    monkeypatch.setattr(Detector, "find", lambda *a, **k: calls.append(1) or find(*a, **k))
    assert not replay(card, out, lambda count: count < 7, video=True).is_complete
    replay(write_strip(tmp_path / "later", 0, start_second=3500, photo_count=1), out, append=True)
    labels, annotate = {}, AnnotatedImages.on_frame

    def record_labels(sink, result):
        labels[str(result.frame.file)] = result.sighting_ids
        annotate(sink, result)

    monkeypatch.setattr(AnnotatedImages, "on_frame", record_labels)
    assert replay(card, out, video=True).summary["complete"] and len(calls) == 13
    first, second, later = sorted(Incident(out).read_sightings(), key=lambda s: s.id)
    assert [s.flight for s in (first, second, later)] == [1, 1, 2] and later.related_ids == [1]
    assert first.position[0] < second.position[0]

    lines = [line for line in read_lines(out) if line["flight"] == 1]
    assert len(lines) == 12
    assert labels == {line["source"]: [d["sighting"] for d in line["detections"]] for line in lines}
    for sighting in (first, second):
        detections = [
            d for line in lines for d in line["detections"] if d["sighting"] == sighting.id
        ]
        assert len(detections) == sighting.frames
        # The tags of the second strip are 3.6 m off, which the block adjustment removes.
        for detection in detections:
            assert detection["position"] == pytest.approx(sighting.position, abs=0.8)


def test_a_killed_run_resumes_with_every_source(first_card, second_card, tmp_path):
    def kill_process(count):
        if count == 2:
            raise KeyboardInterrupt
        return True

    with pytest.raises(KeyboardInterrupt):
        replay([first_card, second_card], tmp_path, kill_process)
    assert replay([first_card, second_card], tmp_path).is_complete
    assert read_people(tmp_path) == {1: (0, 3), 2: (1, 3)} and len(read_lines(tmp_path)) == 6


def test_another_card_at_the_same_path_does_not_replace_an_interrupted_result(
    first_card, second_card, tmp_path
):
    mount, out = shutil.copytree(first_card, tmp_path / "mount"), tmp_path / "out"
    replay(mount, out, lambda count: count < 2)
    shutil.copytree(second_card, mount, dirs_exist_ok=True)
    with pytest.raises(UavDetectorError, match=r"incomplete.*--append"):
        replay(mount, out)
    with pytest.raises(UavDetectorError, match="insert the card of flight 1"):
        Incident(out).find_source_file(1, "DJI_0000_T.JPG")
    result = replay(mount, out, append=True)
    assert result.is_complete and not result.summary["complete"]
    assert replay(first_card, out).summary["complete"]
    assert read_people(out) == {1: (0, 3), 2: (1, 3)}


def test_a_card_that_vanishes_is_resumed_by_the_same_command(tmp_path):
    card, out = write_strip(tmp_path / "card", 0, photo_count=5), tmp_path / "out"
    result = replay(card, out, lambda count: count > 1 or card.rename(tmp_path / "removed"))
    assert not result.is_complete and not result.summary["complete"]
    (tmp_path / "removed").rename(card)
    assert replay(card, out).summary["complete"] and read_people(out) == {1: (0, 5)}


def test_a_second_run_on_one_directory_is_refused(first_card, second_card, tmp_path):
    def start_second_run(count):
        for options in ({}, {"append": True}, {"overwrite": True}):
            with pytest.raises(outputs.OutputBusyError):
                replay(second_card, tmp_path, **options)
        return True

    replay(first_card, tmp_path, start_second_run)
    assert read_people(tmp_path) == {1: (0, 3)}


@pytest.mark.parametrize("option", ["append", "overwrite"])
def test_an_unreadable_card_changes_nothing(first_card, out, tmp_path, option):
    (tmp_path / "a_T.JPG").write_bytes((first_card / "DJI_0000_T.JPG").read_bytes()[:900])
    before = read_visible_files(out)
    with pytest.raises(UavDetectorError):
        replay(tmp_path / "a_T.JPG", out, **{option: True})
    assert read_visible_files(out) == before
    with pytest.raises(UavDetectorError):
        replay(tmp_path / "a_T.JPG", tmp_path / "new", **{option: True})
    assert not (tmp_path / "new").exists()


def test_an_overwrite_takes_effect_only_when_it_is_complete(first_card, out):
    incident = Incident(out)
    incident.merge_review(incident.read_review().with_decision("1", "rejected"))
    before = read_visible_files(out)
    result = replay(first_card, out, lambda count: count < 2, overwrite=True)
    assert read_people(result.directory) == {1: (0, 2)}
    assert read_visible_files(out).items() >= before.items()
    assert replay(first_card, out, overwrite=True).directory == out
    assert read_people(out) == {1: (0, 3)} and not (out / outputs.STAGING).exists()
    assert (out / "replaced-review-1.json").read_bytes() == before[incident.review_path]
    assert Incident(out).id != incident.id and Incident(out).name == "out"


def test_a_commit_that_is_killed_is_finished_by_the_next_run(first_card, out, monkeypatch):
    replace_file = outputs.replace_file

    def replace_until_report(source, destination):
        if destination.name == "report.html":
            raise KeyboardInterrupt
        replace_file(source, destination)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(outputs, "replace_file", replace_until_report)
        replay(first_card, out, overwrite=True)
    assert "already in flight 1" in replay(first_card, out, append=True).warnings[0]
    (sighting,) = Incident(out).read_sightings()
    assert find_person_index(sighting.latitude, sighting.longitude) == 0


def test_the_same_command_writes_outputs_that_were_not_written(second_card, out):
    with pytest.raises(UavDetectorError, match="holds a result"):
        replay(second_card, out)
    (out / "summary.json").unlink()
    assert replay(second_card, out).summary["frames"] == 3


def test_a_missing_sightings_file_does_not_restart_the_ids(first_card, out):
    (out / "sightings.jsonl").unlink()
    with pytest.raises(UavDetectorError, match=r"sightings\.jsonl is missing"):
        replay(first_card, out, append=True)
