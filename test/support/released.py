"""Files that earlier releases wrote, and the frames of their recorded detections."""

from pathlib import Path

import cv2
import numpy as np

RELEASED = Path(__file__).parents[1] / "released"
# Has a verifier, an INT8 graph and a .safetensors file, and never changes.
RELEASED_MODEL = RELEASED / "model-1" / "nano-infrared.onnx"


def read_released_frame():
    """A drawn 640 x 512 frame in which `RELEASED_MODEL` detects two people and a vehicle."""
    return cv2.imread(str(RELEASED_MODEL.with_name("frame.png")), cv2.IMREAD_GRAYSCALE)


def generate_frames():
    """One frame for each path through the detector, by name."""
    frame = read_released_frame()
    return {
        "native": frame,
        "rotated": np.rot90(frame),
        "small": frame[64:384, 96:496],
        "enlarged": frame[90:350, 100:380].repeat(4, 0).repeat(4, 1),
        "tiled": np.tile(frame, (2, 2))[:900],
        "16-bit": frame.astype(np.uint16) * 10 + 5000,
    }
