"""YUV images whose content differs from their label."""

from typing import Any

import numpy as np

from uav_detector.core.arrays import Array

_SAMPLED_ROWS = 32


def has_swapped_bytes(luma: Array, chroma: Array) -> bool:
    """Whether the (H, W) byte planes of a packed 4:2:2 image are each other's, as when YUYV is
    labelled UYVY. Luma has more detail than chroma, and only chroma alternates between U and V."""
    if luma.shape[1] < 4:
        return False
    (luma_step, luma_detail), (chroma_step, chroma_detail) = map(_measure_steps, (luma, chroma))
    chroma_is_continuous = chroma_step < 1.2 * chroma_detail
    return chroma_is_continuous and (
        chroma_detail > 4 * luma_detail or luma_step > 2 * luma_detail + 1
    )


def extract_mono_plane(video_frame: Any) -> Array | None:
    """Return a PyAV frame's luma if its U and V are zero, as in ffmpeg_image_transport's mono mode.
    Neutral chroma is 128, so a colour conversion would give a green, clipped image."""
    if video_frame.format.name not in ("yuv420p", "yuvj420p", "yuv422p", "yuv444p"):
        return None
    luma, *chroma = (
        np.frombuffer(plane, np.uint8).reshape(-1, plane.line_size)[: plane.height, : plane.width]
        for plane in video_frame.planes
    )
    is_mono = all(_sample_rows(plane).mean() < 8 for plane in chroma)
    return luma.copy() if is_mono else None


def _measure_steps(plane: Array) -> tuple[float, float]:
    """The mean absolute difference between samples 1 column apart, and 2 columns apart."""
    rows = _sample_rows(plane).astype(np.int16)
    adjacent, alternate = (float(np.abs(rows[:, lag:] - rows[:, :-lag]).mean()) for lag in (1, 2))
    return adjacent, alternate


def _sample_rows(plane: Array) -> Array:
    return plane[:: max(len(plane) // _SAMPLED_ROWS, 1)]
