"""The files of a card that were not searched, each with the reason."""

from collections.abc import Mapping
from pathlib import Path

from uav_detector.imaging.files import IMAGE_SUFFIXES
from uav_detector.sources.files import VIDEO_SUFFIXES
from uav_detector.sources.media.subtitles import SUBTITLE_SUFFIXES

_RAW_SUFFIX = ".dng"
_REASONS = {
    _RAW_SUFFIX: "raw photos are not read: have the camera save JPEG too",
    **dict.fromkeys((".lrf", ".lrv"), "it is a low-resolution copy of a video"),
    **dict.fromkeys(SUBTITLE_SUFFIXES, "no video of its name lies beside it"),
}
_RAW_TWIN_REASON = "it is the raw version of a JPEG"
# In order of loss. Each group has its own limit, so that none displaces another's warnings.
_WARNING_GROUPS = (VIDEO_SUFFIXES, IMAGE_SUFFIXES, {_RAW_SUFFIX}, set(SUBTITLE_SUFFIXES))
_MAX_WARNINGS_PER_GROUP = 4


def describe_read_error(path: Path, error: Exception) -> str:
    """Return the reason without the file's absolute path."""
    text = getattr(error, "strerror", None) or str(error)
    return text.replace(f"cannot read {path}: ", "").replace(str(path), path.name)


def explain_unsupported_file(path: Path, has_twin: bool) -> str:
    """`has_twin` is whether a photo or video has the same name, apart from the suffix."""
    suffix = path.suffix.lower()
    if suffix == _RAW_SUFFIX and has_twin:
        return _RAW_TWIN_REASON
    return _REASONS.get(suffix, "it is not a photo or a video")


def format_unused_warnings(reasons: Mapping[Path, str]) -> list[str]:
    """Only the report lists files whose content was searched in another file, or is not media."""
    warnings = []
    for suffixes in _WARNING_GROUPS:
        texts = [
            f"{name.as_posix()} is not used: {reason}"
            for name, reason in sorted(reasons.items())
            if name.suffix.lower() in suffixes and reason != _RAW_TWIN_REASON
        ]
        warnings += texts[:_MAX_WARNINGS_PER_GROUP]
        if (extra_count := len(texts) - _MAX_WARNINGS_PER_GROUP) > 0:
            warnings.append(f"{extra_count} more such files are not used: the report lists them")
    return warnings
