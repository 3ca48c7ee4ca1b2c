from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.errors import SettingError
from uav_detector.core.model_files import find_model
from uav_detector.core.runtime import is_openvino_usable
from uav_detector.inference.backends.onnx_backend import OnnxCpuBackend
from uav_detector.inference.backends.openvino_backend import (
    OpenVinoBackend,
    has_bfloat16,
)

from support.released import read_released_frame

pytestmark = pytest.mark.skipif(not is_openvino_usable(), reason="needs openvino on x86")


@pytest.mark.parametrize(
    ("model", "options", "expected"),
    [
        ("infrared", {}, ("openvino", "int8")),
        ("infrared", {"backend": "onnxruntime"}, ("onnxruntime", "int8")),
        ("infrared", {"precision": "fp32"}, ("onnxruntime", "fp32")),
        ("g-yolo", {}, ("onnxruntime", "fp32")),
        ("g-yolo", {"backend": "openvino"}, ("openvino", "fp32")),
    ],
)
def test_openvino_is_selected_for_reduced_precision_or_by_name(model, options, expected):
    identity = Detector(model, device="cpu", **options).identity
    assert (identity.backend, identity.precision) == expected


def test_openvino_refuses_a_gpu():
    with pytest.raises(SettingError, match="only on the CPU"):
        Detector(backend="openvino", device="cuda")


def test_a_search_model_agrees_with_fp32():
    detector = Detector("search-infrared", device="cpu")
    assert detector.identity.precision == ("bf16" if has_bfloat16() else "fp32")
    frame = np.ascontiguousarray(read_released_frame()[64:384, 96:416, None])
    boxes, scores = detector.forward(frame)
    fp32_boxes, fp32_scores = OnnxCpuBackend(detector.files.onnx)(frame)
    is_object = fp32_scores.max(0) > 0.2
    assert np.abs(scores - fp32_scores).max() < 0.1  # bfloat16 has 8 significant bits
    assert np.abs(boxes - fp32_boxes)[:, is_object].max() < 1


def test_results_do_not_depend_on_threads_or_on_compilation_for_a_shape():
    backend = OpenVinoBackend(find_model("infrared").int8, "int8", threads=1)
    frame = read_released_frame()[..., None]
    frames = [frame, np.ascontiguousarray(frame[::-1])]
    expected = [np.vstack(backend(image)) for image in frames]
    session = backend._idle_sessions[0]
    while not session._static_requests:
        backend(frame)
    with ThreadPoolExecutor(2) as pool:
        results = list(pool.map(backend, frames * 4))
    for outputs, expected_outputs in zip(results, expected * 4, strict=True):
        assert np.allclose(np.vstack(outputs), expected_outputs, atol=1e-3)
