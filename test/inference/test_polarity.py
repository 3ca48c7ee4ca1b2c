import json

import pytest

from uav_detector.inference.polarity import POLARITY_ADVICE

from support import cards
from support.fake import FAKE, target_frame

BLACK_HOT = {"ImageDescription": "BlackHot"}


@pytest.mark.parametrize(
    ("is_inverted", "exif", "options", "has_people"),
    [
        (False, {}, [], True),
        (True, {}, [], False),
        (True, {}, ["--black-hot"], True),
        (True, BLACK_HOT, [], True),
        (True, BLACK_HOT, ["--black-hot"], True),
    ],
)
def test_a_black_hot_photo_gives_boxes_or_a_warning(
    tmp_path, run, caplog, is_inverted, exif, options, has_people
):
    image = target_frame().clip(80)
    path = cards.write_tagged_photo(
        tmp_path / "a.jpg", exif=exif, image=~image if is_inverted else image
    )
    detections = json.loads(run("detect", path, "--model", FAKE, *options)[1])["detections"]
    assert any(detection["class"] == "person" for detection in detections) == has_people
    assert (POLARITY_ADVICE in caplog.text) != has_people


def test_black_hot_does_not_invert_radiometric_counts(tmp_path, run):
    cards.write_photo(tmp_path / "card" / "a.jpg", 0, 30, 48, 90, radiometric=True)
    run("replay", tmp_path / "card", "--model", FAKE, "--black-hot", "--out", tmp_path / "out")
    summary = json.loads((tmp_path / "out" / "summary.json").read_text())
    assert summary["detections"]["person"] == 1
