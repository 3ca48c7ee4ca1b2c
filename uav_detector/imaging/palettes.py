"""Restores thermal images that have a colour palette or few grey levels."""

from collections.abc import Iterable
from functools import cache

import cv2
import numpy as np
from scipy.spatial import KDTree

from uav_detector.core.arrays import Array
from uav_detector.core.modality import Modality

# From cold to hot, as evenly spaced RGB colours. Each maker's differs a little.
_PALETTE_STOPS = (
    "000000 1c0478 680299 ad0495 d32a6a e8580f f58a00 fdba00 ffe335 ffffff",  # iron
    "000000 00008c 0000ff 00ffff 00ff00 ffff00 ff0000 ff00ff ffffff",  # rainbows
    "000000 002878 0064d2 1ea082 96c814 f0d200 ff821e ff1e46 ffaa96 ffffff",
    "0000ff 00ffff 00ff00 ffff00 ff0000",
    "0a0a8c 0f43d4 0c9650 64e114 f0f00a f5780a f5140f f50fb4 ffffff",
)
_BUILT_IN = (
    cv2.COLORMAP_JET,
    cv2.COLORMAP_TURBO,
    cv2.COLORMAP_INFERNO,
    cv2.COLORMAP_MAGMA,
    cv2.COLORMAP_PLASMA,
    cv2.COLORMAP_HOT,
)
_SAMPLES_ACROSS = 48
# The most by which a grey pixel's channels differ, after video compression and after JPEG's.
_MAX_GREY_CHROMA, _MAX_EXACT_GREY_CHROMA = 10, 2
MAX_THERMAL_PIXELS = 1920 * 1088  # thermal cameras scale their output up to 1080p at most
# A palette's colours are vivid, and lie along one line through the colour cube. A photo's do not.
_VIVID, _MAX_PALETTE_DISTANCE, _MIN_STRETCH = 70, 42.0, 25
_FEW_GREYS, _RESTORED_SPAN, _MAX_GAIN = 32, 200, 25.0
PALETTE_ADVICE = "the image is in a colour palette: white-hot or raw counts give higher recall"
FEW_GREYS_ADVICE = "the image has few grey levels: send raw counts, or PNG instead of JPEG"


def restore_thermal_image(image: Array) -> tuple[Array, str]:
    """Invert the palette or stretch the grey levels of an 8-bit thermal image. Return the image,
    and advice if it needed either."""
    samples = _sample_pixels(image)
    if image.ndim == 3 and (palette := _detect_palette(samples)) is not None:
        cube = cv2.cvtColor(image, cv2.COLOR_BGR2BGR565).view(np.uint16)[..., 0]
        return _build_inverse_palette(palette).take(cube), PALETTE_ADVICE
    if np.ptp(samples) < _FEW_GREYS:
        grey = image if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
        low, high, _, _ = cv2.minMaxLoc(cv2.medianBlur(grey, 3))
        if 2 < high - low < _FEW_GREYS:
            gain = min(_RESTORED_SPAN / (high - low), _MAX_GAIN)
            # Blurring turns the steps between the levels back into slopes.
            smooth = cv2.GaussianBlur(grey.astype(np.float32), (0, 0), 0.7)
            return ((smooth - low) * gain + 30).clip(0, 255).astype(np.uint8), FEW_GREYS_ADVICE
    return image, ""


def detect_modality(images: Iterable[Array], pixel_count: int | None = None) -> Modality | None:
    """Return `visible` for colour images, else `infrared`; None if there is no image. Blank images
    are skipped. `pixel_count` is the full size, if the images are thumbnails."""
    modality: Modality | None = None
    for image in images:
        modality, samples, is_8_bit = "infrared", _sample_pixels(image), image.dtype == np.uint8
        if image.ndim == 2:
            break
        chroma = np.ptp(samples, axis=1)
        is_large = (pixel_count or image.shape[0] * image.shape[1]) > MAX_THERMAL_PIXELS
        # Snow or fog is nearly grey, but only a thermal image is exactly grey.
        max_chroma = (_MAX_EXACT_GREY_CHROMA if is_large else _MAX_GREY_CHROMA) * is_8_bit
        is_coloured = np.mean(chroma > max_chroma) > 0.1
        has_contrast = float(samples.max()) - float(samples.min()) > is_8_bit * _FEW_GREYS
        if has_contrast or (is_large and is_coloured):
            has_palette = is_coloured and is_8_bit and _detect_palette(samples) is not None
            return "visible" if is_coloured and not has_palette else "infrared"
    return modality


def _sample_pixels(image: Array) -> Array:
    down, across = (max(side // _SAMPLES_ACROSS, 1) for side in image.shape[:2])
    samples = image[::down, ::across]
    return samples.reshape(samples.shape[0] * samples.shape[1], -1)


def _detect_palette(samples: Array) -> int | None:
    vivid = samples[np.ptp(samples, axis=1) > _VIVID]
    if len(vivid) < 0.4 * len(samples):
        return None
    fits = [tree.query(samples[::5]) for tree in _build_palette_trees()]
    best = int(np.argmin([distances.mean() for distances, _ in fits]))
    distances, levels = fits[best]
    near = np.quantile(distances, 0.85) < _MAX_PALETTE_DISTANCE
    return best if near and np.ptp(np.quantile(levels, (0.005, 0.995))) > _MIN_STRETCH else None


@cache
def _build_palette_trees() -> list[KDTree]:
    ramp = np.arange(256, dtype=np.uint8)[None]
    tables = [cv2.applyColorMap(ramp, colour_map)[0] for colour_map in _BUILT_IN]
    tables.append(cv2.applyColorMap(ramp, cv2.COLORMAP_RAINBOW)[0, ::-1])
    for hex_colours in _PALETTE_STOPS:
        colours = np.frombuffer(bytes.fromhex(hex_colours), np.uint8).reshape(-1, 3)[:, ::-1]
        stops = np.linspace(0, 255, len(colours))
        tables.append(
            np.column_stack([np.interp(ramp[0], stops, channel) for channel in colours.T])
        )
    return [KDTree(table) for table in tables]


@cache
def _build_inverse_palette(palette: int) -> Array:
    """Return the nearest palette index for each BGR565 colour."""
    cube = np.arange(65536, dtype=np.uint16).view(np.uint8).reshape(1, -1, 2)
    colours = cv2.cvtColor(cube, cv2.COLOR_BGR5652BGR)[0] + np.array([4, 2, 4])
    return np.asarray(_build_palette_trees()[palette].query(colours)[1], np.uint8)
