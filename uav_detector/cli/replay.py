"""`uav-detector replay`"""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from rich.markup import escape
from rich.progress import TaskID
from tyro.conf import Positional

from uav_detector.candidates.settings import CandidateSettings
from uav_detector.cli.terminal import (
    create_progress_display,
    defer_sigint,
    print_lines,
    print_warnings,
    show_progress,
)
from uav_detector.core.errors import SettingError
from uav_detector.core.text import sanitize_text
from uav_detector.geo.settings import GeoSettings
from uav_detector.inference.settings import AUTO_MODEL_SETTINGS, DetectorSettings
from uav_detector.replay.job import (
    PREPARATION_STAGES,
    Progress,
    ReplayConfig,
    ReplayOptions,
    ReplayResult,
    replay_sources,
)
from uav_detector.replay.layout import REPORT
from uav_detector.replay.model_selection import ModalityModels, ModelSelector
from uav_detector.sightings.review import REOPENED
from uav_detector.sources.media.recording import MediaSettings
from uav_detector.sources.opening import open_recording
from uav_detector.sources.recording import Recording


def run(
    sources: Positional[tuple[Path, ...]],
    out: Path,
    replay: ReplayOptions,
    card: MediaSettings,
    geo: GeoSettings,
    candidates: CandidateSettings,
    models: ModalityModels,
    detector: DetectorSettings = AUTO_MODEL_SETTINGS,
) -> int:
    """Run flights through the pipeline, and write detections, sightings, map files and a report.

    Args:
        sources: Bags, photos, videos, or directories that hold any of them, such as memory cards.
        out: The result directory.
    """
    if not sources:
        raise SettingError("replay needs a source: a bag, a photo, a video or a directory of them")
    card = replace(card, every_frame=card.every_frame or replay.video)
    config = ReplayConfig(ModelSelector(detector, models), replay, geo, card, candidates)
    result, status = replay_with_progress(sources, out, config)
    summary = result.summary
    counted = ("detections", "sightings", "confirmed_sightings")
    detections, sightings, confirmed = (sum(summary[key].values()) for key in counted)
    print_lines(
        f"{summary['frames']} frames, {detections} detections, {sightings} sightings, "
        f"of which {sightings - confirmed} with weak evidence"
        + f", in {len(summary['flights'])} flights"
        * (len(summary["flights"]) > 1)
    )
    for scores in summary.get("scores", []):
        print_lines(f"{scores['name']}: mAP50 {scores['map50']}, F1 {scores['f1']}")
    if reopened_count := summary["review"].get(REOPENED):
        print_lines(f"{reopened_count} rejected sightings have new evidence: review them again")
    print_lines(f"report: {result.directory / REPORT}")
    return status


@contextmanager
def open_with_progress(
    path: Path, card: MediaSettings | None = None, geo: GeoSettings | None = None
) -> Iterator[Recording]:
    with ExitStack() as stack:
        with show_progress("Reading", None) as advance:
            recording = stack.enter_context(open_recording(path, card, geo, advance))
        yield recording


def replay_with_progress(
    sources: Sequence[Path], out: Path, config: ReplayConfig
) -> tuple[ReplayResult, int]:
    """Return the result and the exit status."""
    with defer_sigint() as interrupted, create_progress_display() as display:
        tasks: dict[str, TaskID] = {}

        def update_progress(state: Progress) -> bool:
            if state.stage not in tasks:
                while tasks:
                    display.remove_task(tasks.popitem()[1])
                description = escape(sanitize_text(state.stage))
                tasks[state.stage] = display.add_task(description, total=state.total)
            if interrupted and state.stage in PREPARATION_STAGES:
                raise KeyboardInterrupt
            display.update(tasks[state.stage], completed=state.completed)
            return not interrupted

        result = replay_sources(sources, out, config, update_progress)
    # Advice was logged when it arose.
    advice = tuple(text for model in config.models.detectors.values() for text in model.advice)
    print_warnings(*(warning for warning in result.warnings if not warning.endswith(advice)))
    return result, 130 if interrupted else int(not result.is_complete)
