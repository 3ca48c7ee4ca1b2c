"""Whether a file is infrared or visible: by its metadata, then its name, then its pixels."""

import re
from collections.abc import Iterable
from pathlib import Path

from PIL.ExifTags import Base

from uav_detector.core.modality import Modality
from uav_detector.imaging.files import read_thumbnail
from uav_detector.imaging.palettes import MAX_THERMAL_PIXELS, detect_modality
from uav_detector.sources.media.raw_tags import RawTags

_NAME_PATTERNS: dict[Modality, str] = {  # DJI's, Autel's and Teal's
    "infrared": r"^(.*_)?DJI.*_[TR]$|^IRX_\d|(^|_)img_ir_\d",
    "visible": r"^(.*_)?DJI.*_[VWZ]$|^MAX_\d|(^|_)img_eo_\d",
}
_SENSOR_TAGS = ("ImageSource", "CameraSource", "BandName")  # DJI's, Skydio's and Pix4D's
_SENSOR_PATTERNS: dict[Modality, str] = {
    "infrared": r"infrared|thermal|[LM]WIR|^IR$",
    "visible": r"visible|wide|zoom|red|green|blue",
}
_THERMAL_MODELS = r"boson|lepton|\btau\b|\bvue\b|^XT S$"
_THERMAL_PALETTES = r"(white|black) ?hot|iron ?red|hot ?iron"
_MAX_THERMAL_F_NUMBER = 1.5  # a microbolometer needs a fast lens


def get_modality_from_name(path: Path) -> Modality | None:
    return _match_patterns(_NAME_PATTERNS, [path.stem])


def is_black_hot(tags: RawTags) -> bool:
    """DJI names the palette in ImageDescription."""
    return tags.get_exif_text(Base.ImageDescription).replace(" ", "").casefold() == "blackhot"


def identify_photo_modality(path: Path, tags: RawTags) -> Modality:
    """Raises `FrameError` if the pixels are needed and cannot be read."""
    pixel_count = tags.size[0] * tags.size[1]
    return (
        _get_modality_from_tags(tags)
        or get_modality_from_name(path)
        or ("visible" if _has_daylight_exposure(tags, pixel_count) else None)
        or detect_modality([read_thumbnail(path)], pixel_count)
        or "visible"
    )


def _get_modality_from_tags(tags: RawTags) -> Modality | None:
    description = tags.get_exif_text(Base.ImageDescription)
    if tags.has_counts or re.fullmatch(_THERMAL_PALETTES, description, re.IGNORECASE):
        return "infrared"
    modality = _match_patterns(_SENSOR_PATTERNS, filter(None, map(tags.get_xmp_text, _SENSOR_TAGS)))
    return modality or _match_patterns({"infrared": _THERMAL_MODELS}, [tags.model])


def _has_daylight_exposure(tags: RawTags, pixel_count: int) -> bool:
    """A Zenmuse XT2 writes an ISO and an exposure time too, so size or aperture must agree."""
    if not (tags.exif.get(Base.ExposureTime) or tags.exif.get(Base.ISOSpeedRatings)):
        return False
    f_number = tags.get_exif_number(Base.FNumber, 0, 100) or 0
    return pixel_count > MAX_THERMAL_PIXELS or f_number > _MAX_THERMAL_F_NUMBER


def _match_patterns(patterns: dict[Modality, str], texts: Iterable[str]) -> Modality | None:
    for text in texts:
        for modality, pattern in patterns.items():
            if re.search(pattern, text, re.IGNORECASE):
                return modality
    return None
