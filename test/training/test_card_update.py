import shutil
from dataclasses import replace

import numpy as np

from uav_detector import Detector
from uav_detector.core.card import RecallCurve
from uav_detector.core.model_files import find_model
from uav_detector.export.card_update import replace_card

from support.released import RELEASED_MODEL, read_released_frame


def test_storing_a_curve_keeps_the_weights_and_every_file(tmp_path, released_detector):
    shutil.copytree(RELEASED_MODEL.parent, tmp_path / "model")
    files = find_model(tmp_path / "model" / RELEASED_MODEL.name)
    curve = RecallCurve((8,), (0.5,), (10,), 0.5, files.card.confidence, ("set",))
    replace_card(files, replace(files.card, recall_curve=curve))
    detector, image = Detector(files.path, device="cpu"), read_released_frame()
    assert detector.recall_curve == curve
    assert detector.files.int8 and detector.files.safetensors
    assert np.array_equal(detector(image).boxes, released_detector(image).boxes)
