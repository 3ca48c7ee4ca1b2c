"""Distinguishes H.264 from H.265 without a decoder."""

import re

START_CODES = (b"\0\0\0\1", b"\0\0\1")
_NAMES = {"h264": r"[hx]\.?264|avc", "hevc": r"[hx]\.?265|hevc"}
# H.265's slices, parameter sets, delimiter, SEI, and RTP's packets of several or of part of one.
_HEVC_UNITS = {0, 1, 19, 20, 21, 32, 33, 34, 35, 39, 40, 48, 49}


def parse_codec_label(label: str) -> str | None:
    """FFmpeg's name, for a label such as `libx264` or `H.265`."""
    return next(
        (name for name, format_name in _NAMES.items() if re.search(format_name, label.lower())),
        None,
    )


def detect_nal_codec(unit: bytes) -> str:
    """By a NAL unit's header, which has two bytes in H.265."""
    is_hevc = unit[1:2] == b"\1" and unit[0] % 2 == 0 and unit[0] >> 1 in _HEVC_UNITS
    return "hevc" if is_hevc else "h264"
