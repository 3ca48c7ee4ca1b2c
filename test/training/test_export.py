from dataclasses import replace

import numpy as np
import onnx
import pytest
import torch

from uav_detector import Detector
from uav_detector.core.machine import get_max_int8_weight_bits
from uav_detector.core.model_files import find_model, read_weight_bits
from uav_detector.export.onnx_graph import export_pair
from uav_detector.export.quantisation import should_keep_int8
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.models import build_network
from uav_detector.models.network import DeployedNetwork

from support.released import RELEASED_MODEL
from support.samples import write_yolo_set

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not get_max_int8_weight_bits(), reason="needs AVX2"),
]


def test_the_int8_graph_is_written_if_kept_and_removed_otherwise(
    tmp_path, run, run_expecting_error, monkeypatch
):
    data, model = (
        write_yolo_set(tmp_path / "set", 10, ("person", "vehicle")),
        tmp_path / "mine.onnx",
    )
    command = ("export", RELEASED_MODEL, "--out", model, "--int8", "--overwrite")
    assert "needs --tune-on" in run_expecting_error(*command)
    command += ("--data", data, "--tune-on", "val")

    # Ten frames give no reliable speed or score, so the decision is patched.
    monkeypatch.setattr("uav_detector.export.release.should_keep_int8", lambda *_: True)
    assert "so it is kept" in run(*command)[1]
    int8_detector, fp32_detector = (
        Detector(model, 0.3, device="cpu", precision=p) for p in ("auto", "fp32")
    )
    assert int8_detector.identity.precision == "int8" and "val int8" in int8_detector.card.scores
    # Only the first network is quantised. The verifier would raise a false box past 0.3.
    int8_detector.verifier = fp32_detector.verifier = None
    first, second = (
        np.sort(item(draw_probe_frame()).boxes, 0) for item in (int8_detector, fp32_detector)
    )
    assert len(first) == 3 and first == pytest.approx(second, abs=2)
    assert read_weight_bits(find_model(model).int8) == 7
    tensors = map(onnx.numpy_helper.to_array, onnx.load(find_model(model).int8).graph.initializer)
    largest = max(np.abs(item.astype(int)).max() for item in tensors if item.dtype == np.int8)
    assert 2 * 255 * largest < 2**15

    monkeypatch.setattr("uav_detector.export.release.should_keep_int8", lambda *_: False)
    assert "so it is discarded" in run(*command)[1]
    assert not (tmp_path / "mine.int8.onnx").exists()
    assert "val int8" not in find_model(model).card.scores


def test_int8_must_be_faster_and_nearly_as_accurate():
    assert should_keep_int8(1.7, 0.2)
    assert not should_keep_int8(1.05, 0.0)
    assert not should_keep_int8(3.0, 1.0)


@pytest.mark.parametrize("block_name", ["shufflenetv2", "mobilenetv3", "pp-lcnet"])
def test_a_light_network_exports_for_any_frame_size(tmp_path, block_name):
    torch.manual_seed(0)
    card = replace(find_model("l-yolo").card, architecture=f"yolov5s+{block_name}")
    network = build_network(card.architecture, 3, 10).eval()
    graph = export_pair(network, card, tmp_path / "light")[1]
    frames = torch.randint(256, (1, 160, 128, 3), dtype=torch.uint8)
    outputs = Detector(graph, device="cpu").forward(frames[0].numpy())
    for exported, expected in zip(outputs, DeployedNetwork(network)(frames), strict=True):
        assert exported == pytest.approx(expected[0].numpy(), abs=1e-3)


def test_int8_kernels_halve_the_file_size_and_reexport_losslessly(tmp_path, run):
    quantised, reexported = tmp_path / "small.onnx", tmp_path / "again.onnx"
    assert run("export", RELEASED_MODEL, "--out", quantised, "--byte-kernels")[0] == 0
    assert run("export", quantised, "--out", reexported)[0] == 0
    for suffix in (".onnx", ".safetensors"):
        size = reexported.with_suffix(suffix).stat().st_size
        assert size < 0.55 * RELEASED_MODEL.with_suffix(suffix).stat().st_size
    original, first, second = (
        Detector(model, 0.3, device="cpu", precision="fp32")(draw_probe_frame()).scores
        for model in (RELEASED_MODEL, quantised, reexported.with_suffix(".safetensors"))
    )
    assert first == pytest.approx(second, abs=1e-4) and first == pytest.approx(original, abs=0.02)
