"""Start-up checks of a backend: the format of its outputs, and their agreement with FP32."""

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.card import ModelCard
from uav_detector.core.errors import BackendError, ModelError, get_first_line
from uav_detector.core.model_files import ModelFiles
from uav_detector.imaging.conversion import to_model_input
from uav_detector.imaging.scene import draw_probe_frame
from uav_detector.inference.backends.base import Backend
from uav_detector.inference.image_ops import HOST_OPS, CropTransform, ImageOps
from uav_detector.inference.resizing import pad_to_stride

SCORE_TOLERANCE = 0.05
BOX_TOLERANCE = 2.0  # pixels
_CELLS_COMPARED = 20
_PIXEL_TOLERANCE = 1.0  # the mean absolute difference, in grey levels


def check_outputs(backend: Backend, files: ModelFiles) -> None:
    """Detects a graph that does not match its card, and corruption of a file with no checksum."""
    card = files.card
    noise = np.random.default_rng(0).integers(256, size=(96, 128, card.channels), dtype=np.uint8)
    try:
        boxes, scores = backend(noise)
        if (boxes.shape[0], *scores.shape) != (4, len(card.classes), boxes.shape[1]):
            raise ValueError("its outputs are not boxes and scores")
    except Exception as error:  # the runtimes' errors share no narrower base
        raise ModelError(
            f"{files.path} is not the network that its card describes: {get_first_line(error)}"
        ) from error
    if card.letterbox:  # it has a checksum, and its NMS may return no boxes for noise
        return
    if not (np.isfinite(boxes).all() and np.ptp(scores, axis=1).max() > 0 and scores.max() <= 1):
        raise ModelError(f"{files.path} is corrupt: its scores do not depend on the input")


def create_probe_input(card: ModelCard, size: int) -> Array:
    return pad_to_stride(to_model_input(draw_probe_frame()[:size, :size], card.channels))


def check_image_ops(candidate: Backend) -> None:
    """Compare the backend's resizing, padding and cropping with OpenCV's."""

    def run_ops(ops: ImageOps) -> list[float]:
        image = ops.upload_image(draw_probe_frame())
        transform = CropTransform(image, np.array([[1.6, -1.2, 200], [1.2, 1.6, 100]]))
        outputs = ops.pad_image(ops.resize_image(image, (380, 270))), ops.extract_crops([transform])
        return [value for output in outputs for value in output.reshape(-1).tolist()]

    error = np.abs(np.subtract(run_ops(candidate.image_ops), run_ops(HOST_OPS))).mean()
    if not error <= _PIXEL_TOLERANCE:
        raise BackendError(f"{candidate.identity} disagrees with OpenCV by {error:.1f} grey levels")


def check_agreement(candidate: Backend, reference: Backend, card: ModelCard, size: int) -> None:
    frame = create_probe_input(card, size)
    (boxes, scores), (reference_boxes, reference_scores) = candidate(frame), reference(frame)
    # Boxes are undefined where there is no object, so only the highest-scoring ones are compared.
    top_cells = np.argsort(reference_scores.max(0))[-_CELLS_COMPARED:]
    score_error = float(np.abs(scores - reference_scores).max())
    box_error = float(np.abs(boxes - reference_boxes)[:, top_cells].max())
    if not (score_error <= SCORE_TOLERANCE and box_error <= BOX_TOLERANCE):  # NaN fails too
        raise BackendError(
            f"{candidate.identity} disagrees with FP32 by {score_error:.3f} in score "
            f"and {box_error:.1f} pixels"
        )
