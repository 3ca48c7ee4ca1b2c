"""`uav-detector detect`"""

import sys
from contextlib import nullcontext
from pathlib import Path

from tyro.conf import Positional

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.cli.terminal import print_lines, print_warnings, show_progress
from uav_detector.core.errors import FrameError
from uav_detector.inference.settings import AUTO_MODEL_SETTINGS, DetectorSettings
from uav_detector.replay.detect_job import DetectJob
from uav_detector.replay.model_selection import ModalityModels, ModelSelector
from uav_detector.sources.file_recording import FileRecording


def run(
    source: Positional[Path],
    models: ModalityModels,
    candidates: CandidateSettings,
    detector: DetectorSettings = AUTO_MODEL_SETTINGS,
    out: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Detect in an image, a video or a directory of them, and print a JSON line for each frame.

    Args:
        source: An image, a video or a directory.
        out: Write detections.jsonl and the annotated images or video here, and print no lines.
        overwrite: Replace an earlier result in --out.
    """
    recording = FileRecording(source)
    job = DetectJob(recording, ModelSelector(detector, models), out, overwrite, candidates)
    shows_progress = out or not sys.stdout.isatty()
    with (
        show_progress("Detecting", job.frame_count or None)
        if shows_progress
        else nullcontext(lambda: None) as advance
    ):
        lines = job.run(lambda: advance() is None)
    print_warnings(*recording.warnings, *recording.errors[1:])
    if out:
        print_lines(f"{lines.detections} detections in {lines.frames} frames; see {out}")
    if recording.errors:
        raise FrameError(
            f"{recording.errors[0]} ({len(recording.errors)} files were not read in full)"
        )
