"""The GPU's pixel operations against OpenCV's, on CPU tensors and on a GPU if there is one."""

import numpy as np
import pytest

from uav_detector import Detector
from uav_detector.core.boxes import compute_ious
from uav_detector.core.errors import BackendError
from uav_detector.imaging.resizing import rescale_image
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.inference.backends.agreement import check_image_ops
from uav_detector.inference.backends.gpu import list_gpus
from uav_detector.inference.image_ops import HOST_OPS
from uav_detector.inference.verification import get_crop_transform

from support.released import RELEASED_MODEL, read_released_frame

torch = pytest.importorskip("torch")
from uav_detector.inference.backends.torch_image_ops import TorchImageOps  # noqa: E402

GPU_MARKS = [pytest.mark.gpu, pytest.mark.skipif(not list_gpus(), reason="needs an NVIDIA GPU")]


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=GPU_MARKS)])
def ops(request):
    return TorchImageOps(torch.device(request.param))


@pytest.fixture(params=[1, 3])
def image(request):
    grey = draw_probe_frame()[:471, :630]
    return grey if request.param == 1 else np.dstack([grey, grey[::-1], 255 - grey])[..., ::-1]


def compute_pixel_errors(tensor, expected):
    assert tensor.dtype == torch.uint8 and tensor.shape == expected.shape
    return np.abs(tensor.cpu().numpy() - expected.astype(int))


@pytest.mark.parametrize("scale", [0.16, 0.4, 0.7, 1, 1.3])
def test_a_resized_and_padded_image_matches_opencv(ops, image, scale):
    actual = ops.pad_image(rescale_image(ops.upload_image(image), scale, ops.resize_image))
    expected = HOST_OPS.pad_image(rescale_image(image, scale))
    assert compute_pixel_errors(actual, expected).max() <= 2


def test_crops_of_any_size_and_angle_match_opencv(ops, image):
    regions = [((300, 200), 30, 0), ((5, 460), 80, 2), ((320, 240), 400, -1), ((600, 9), 150, 0.5)]

    def extract_crops(ops):
        source = ops.upload_image(image)
        return ops.extract_crops(
            [get_crop_transform(source, *region, ops.resize_image) for region in regions]
        )

    errors = compute_pixel_errors(extract_crops(ops), extract_crops(HOST_OPS))
    assert errors.mean((1, 2, 3)).max() < 1


@pytest.mark.parametrize("options", [{}, {"size": 512}, {"size": 320, "tiling": "always"}])
def test_one_upload_serves_every_level_tile_and_crop(ops, options, monkeypatch):
    options = options | {"confidence": 0.4, "backend": "torch", "precision": "fp32"}
    expected = Detector(RELEASED_MODEL, device="cpu", **options)(read_released_frame())
    detector = Detector(RELEASED_MODEL, device=str(ops.device), **options)
    detector.forward.image_ops = detector.verifier.image_ops = ops
    uploads, upload_image = [], TorchImageOps.upload_image

    def record_upload(self, image):
        uploads.append(image.shape)
        return upload_image(self, image)

    monkeypatch.setattr(TorchImageOps, "upload_image", record_upload)
    actual = detector(read_released_frame())
    assert len(uploads) == 1
    assert len(expected) and actual.scores == pytest.approx(expected.scores, abs=0.02)
    assert compute_ious(actual.boxes, expected.boxes).max(1).min() > 0.9


def test_the_start_up_check_rejects_wrong_pixels(ops):
    class MirroringOps(TorchImageOps):
        def resize_image(self, image, size):
            return super().resize_image(image, size).flip(1)

    backend = Detector(RELEASED_MODEL, device="cpu").forward
    backend.image_ops = ops
    check_image_ops(backend)
    backend.image_ops = MirroringOps(ops.device)
    with pytest.raises(BackendError, match="disagrees with OpenCV"):
        check_image_ops(backend)
