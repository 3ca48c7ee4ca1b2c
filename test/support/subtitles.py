"""One cue in each maker's subtitle dialect."""

DJI = (
    "2026-01-10 14:00:00.000\n[latitude: -41.300000] [longitude: 174.800000] "
    "[rel_alt: 50.000 abs_alt: 312.000] [gb_yaw: 90.0 gb_pitch: -90.0 gb_roll: 0.0]"
)
AUTEL = (
    "HOME(W: 109.318642, N: 40.769371) 2023-09-12 10:28:07\n"
    "GPS(W: 109.339287, N: 40.768574, 2371.76m)\nISO:100 SHUTTER:1000 EV:-0.7 F-NUM:1.8\n"
    "F.PRY (1.0°, -3.7°, -59.0°), G.PRY (-51.1°, 0.0°, -58.9°)"
)
SIYI = (
    "2026-01-10_14-00-00 stream->FrameCnt:0\nfocal_len:9.100000mm\nmix_ratio:1.000000\n"
    "latitude:S41°18\u203218.0\u2033\nlongitude:W8°0\u20329.0\u2033\n"
    "rel_alt:660.000000\nabs_alt:660.000000\ngb_yaw:30.0, gb_pitch:-45.0, gb_roll:0.0"
)


def format_srt(cues):
    """One cue a second."""
    return "".join(
        f"{index + 1}\n00:00:{index:02d},000 --> 00:00:{index + 1:02d},000\n{text}\n\n"
        for index, text in enumerate(cues)
    )


def format_ass(cues):
    return "[Script Info]\nScriptType: v4.00+\n\n[Events]\n" + "".join(
        f"Dialogue: 0,0:00:{index:02d}.00,0:00:{index + 1:02d}.00,Default,,0,0,0,,{text}\n"
        for index, text in enumerate(cue.replace("\n", "\\N") for cue in cues)
    )
