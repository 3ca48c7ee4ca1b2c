import shutil
from dataclasses import replace

import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core import checksum
from uav_detector.core.card import METADATA_KEY, ModelCard
from uav_detector.core.errors import ModelError
from uav_detector.core.model_files import WEIGHTS, find_model

from support.fake import FAKE
from support.released import RELEASED_MODEL


@pytest.mark.parametrize("suffix", [".onnx", ".safetensors"])
def test_one_changed_weight_is_rejected(tmp_path, suffix):
    content = bytearray((WEIGHTS / f"g-yolo{suffix}").read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / f"custom{suffix}").write_bytes(content)
    with pytest.raises(ModelError, match="does not match its checksum"):
        Detector(tmp_path / f"custom{suffix}", device="cpu")


def read_without_checksum(path):
    """The file's bytes with no checksum key, as in releases that predate checksums."""
    return path.read_bytes().replace(
        checksum.BLANK[:-8].encode(), checksum.BLANK[:-8].upper().encode()
    )


def test_a_file_with_no_checksum_loads_unless_its_weights_are_nan(tmp_path):
    content, path = bytearray(read_without_checksum(RELEASED_MODEL)), tmp_path / "custom.onnx"
    path.write_bytes(content)
    shutil.copy(RELEASED_MODEL.with_suffix(".verifier.onnx"), tmp_path / "custom.verifier.onnx")
    assert Detector(path, device="cpu").card.name == "nano-infrared"
    offset = len(content) // 2
    content[offset : offset + 64] = np.full(64, 255, np.uint8).tobytes()
    path.write_bytes(content)
    with pytest.raises(ModelError, match="corrupt"):
        Detector(path, device="cpu")


def test_a_graph_that_does_not_match_its_card_is_rejected(tmp_path):
    (tmp_path / "other.onnx").write_bytes(read_without_checksum(FAKE).replace(b"frames", b"images"))
    with pytest.raises(ModelError, match="not the network that its card describes"):
        Detector(tmp_path / "other.onnx", device="cpu")


def test_a_cards_stage_constants_are_stored_and_validated():
    card = find_model(RELEASED_MODEL).card
    assert (card.pyramid_config.step, card.rescoring_config.person_exponent) == (2.5, 0.5)
    changed = replace(card, pyramid_config=replace(card.pyramid_config, step=3))
    assert ModelCard.from_metadata({METADATA_KEY: changed.to_json()}, "a") == changed
    with pytest.raises(ModelError, match="damaged model card: step must be from"):
        ModelCard.from_metadata(
            {METADATA_KEY: changed.to_json().replace('"step": 3', '"step": 1')}, "a"
        )
