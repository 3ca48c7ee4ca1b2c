import subprocess
import sys

import cv2
import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.boxes import compute_ious
from uav_detector.core.errors import BackendError, FrameError, SettingError
from uav_detector.core.model_files import find_model, list_shipped_models
from uav_detector.imaging.resizing import rescale_image
from uav_detector.inference.backends.gpu import list_gpus
from uav_detector.inference.resizing import compute_working_scale, pad_to_stride

from support.fake import FAKE, target_frame
from support.released import RELEASED_MODEL, read_released_frame

CAR = np.array([[282, 303, 358, 337]])


def test_detects_the_drawn_targets(released_detector):
    detections = released_detector(read_released_frame())
    assert sorted(released_detector.class_names[i] for i in detections.class_ids) == [
        "person",
        "person",
        "vehicle",
    ]
    assert detections.boxes.dtype == np.float32 and (np.diff(detections.scores) <= 0).all()


@pytest.mark.parametrize("size", [(320, 256), (701, 563), (1280, 1024), (1920, 1536)])
def test_boxes_are_in_the_input_pixels(released_detector, size):
    detections = released_detector(cv2.resize(read_released_frame(), size))
    assert (
        compute_ious(CAR * size[0] / 640, detections.boxes[detections.class_ids == 1]).max() > 0.7
    )


@pytest.mark.parametrize("shape", [(1, 1), (3, 2000), (33, 65, 3), (40, 40, 1), (40, 40, 4)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_any_frame_works(released_detector, shape, dtype):
    assert released_detector(np.zeros(shape, dtype)).boxes.shape == (0, 4)


@pytest.mark.parametrize("shape", [(40, 40), (120, 160), (156, 206), (288, 384)])
@pytest.mark.parametrize("level", [0, 255])
def test_padding_a_blank_frame_causes_no_detection(shape, level):
    assert len(Detector(RELEASED_MODEL, 0.2)(np.full(shape, level, np.uint8))) == 0


def test_a_thermal_frame_is_not_copied():
    frame = read_released_frame()
    network_input = pad_to_stride(rescale_image(frame, compute_working_scale(frame.shape, 640)))
    assert network_input.shape == (512, 640, 1) and np.shares_memory(network_input, frame)


def test_keeps_no_state(released_detector):
    raw = read_released_frame().astype(np.uint16) * 10 + 5000
    first = released_detector(raw)
    released_detector(raw + 100)
    assert len(first) and np.array_equal(released_detector(raw).boxes, first.boxes)


def test_filter_and_limit():
    detector = Detector(FAKE, classes=["vehicle"])
    assert len(detector.with_filter()(target_frame())) == 3
    assert detector(target_frame()).class_ids.tolist() == [1]
    assert len(Detector(RELEASED_MODEL, 0.0)(target_frame())) == 500


@pytest.mark.parametrize(
    ("image", "message"),
    [
        (None, "must be a numpy array.* NoneType"),
        (np.zeros((0, 4)), r"empty \(4 x 0\)"),
        (np.zeros((3, 8, 8)), r"H x W x 3.* \(3, 8, 8\)"),
        (np.zeros((8, 8), bool), "uint8, uint16 or float32.* bool"),
    ],
)
def test_the_error_for_an_invalid_frame_names_the_value(fake, image, message):
    with pytest.raises(FrameError, match=message):
        fake(image)


@pytest.mark.parametrize(
    "options",
    [{"confidence": 30}, {"confidence": np.nan}, {"backend": "tf"}, {"device": "tpu"}, {"size": 5}],
)
def test_the_error_for_an_invalid_option_names_it(options):
    with pytest.raises(SettingError, match=next(iter(options))):
        Detector(FAKE, **options)


@pytest.mark.parametrize("backend", ["auto", "torch", "onnxruntime"])
def test_a_missing_gpu_is_an_error(backend):
    with pytest.raises(BackendError, match="was requested"):
        Detector(FAKE, backend=backend, device=f"cuda:{len(list_gpus())}")


def test_a_licence_notice_is_logged_on_load(caplog):
    Detector("l-yolo")
    assert "non-commercial" in caplog.text


@pytest.mark.parametrize("name", list_shipped_models())
def test_every_non_commercial_model_has_a_licence_notice(name):
    card = find_model(name).card
    assert ("non-commercial" in card.notice) == ("-NC" in card.licence)


def test_flight_code_needs_no_torch_and_opens_no_socket():
    program = """
import os, sys
def check_event(event, arguments):
    assert not event.startswith("socket."), event
    if event == "import" and arguments[0] == "onnxruntime":
        assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
os.environ.pop("ORT_DISABLE_TELEMETRY", None)
sys.addaudithook(check_event)
import numpy, uav_detector
uav_detector.Detector(device="cpu")(numpy.zeros((64, 64), "uint8"))
assert "torch" not in sys.modules
assert not [name for name in sys.modules if name.startswith("openvino.tools")]  # it has telemetry
"""
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
