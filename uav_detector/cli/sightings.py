"""`uav-detector sightings`"""

from functools import reduce
from pathlib import Path

from tyro.conf import Positional, UseAppendAction

from uav_detector.cli.terminal import print_lines, print_warnings, show_progress
from uav_detector.core.errors import SettingError, UavDetectorError
from uav_detector.core.outputs import OutputDirectory
from uav_detector.replay import layout
from uav_detector.replay.config import parse_since
from uav_detector.replay.incident import Incident
from uav_detector.replay.planning import find_inputs
from uav_detector.replay.result_files import IncidentSnapshot, write_result_files
from uav_detector.replay.review_labels import write_review_labels
from uav_detector.sightings.review import CONFLICT, REJECTED, REOPENED, Review

_CROPS, _LABELS = "crops", "labels"


def run(
    file: Positional[Path],
    out: Path | None = None,
    review: UseAppendAction[tuple[Path, ...]] = (),
    labels_from: UseAppendAction[tuple[Path, ...]] = (),
    since: str | None = None,
    overwrite: bool = False,
) -> None:
    """Merge reviews into a result, and write its report, map files and an image of each sighting.

    Args:
        file: A result directory, its sightings.jsonl, or the node's `sightings_file`.
        out: The directory for a copy of the result. Without it, the result is updated in place.
        review: Decisions that a report saved; repeat it for each reviewer. Rejected sightings are
            omitted from the map files.
        labels_from: A bag or card that was replayed; turns the decisions into training labels.
        since: Omit older flights and sightings from --out: a local date or time, as in 2026-05-23.
        overwrite: Replace an earlier result in --out.
    """
    incident, start_time = Incident.open(file), parse_since(since) if since else None
    reviews = [incident.read_review_file(path) for path in review]
    updates_source = (
        incident.is_writable
        and (out or incident.directory).resolve() == incident.directory.resolve()
    )
    if out is None and not updates_source:
        raise SettingError(f"--out is required, because {file} is not in a result directory")
    if (since and updates_source) or (labels_from and out is None):
        raise SettingError(
            f"--{'since' if since else 'labels-from'} needs a separate --out directory"
        )
    names = [
        *(() if updates_source else layout.DERIVED_OUTPUTS),
        _CROPS,
        *[_LABELS] * bool(labels_from),
    ]
    directory = out and OutputDirectory(out, names, overwrite, [incident.sightings_path])
    merged = reduce(Review.merge, reviews, incident.read_review())
    if labels_from and not merged.entries:
        raise SettingError(f"--labels-from needs decisions, and {file} has none: give --review")
    if updates_source or (reviews and incident.has_manifest):
        _store_review(incident, merged, updates_source)
    snapshot = incident.take_snapshot(merged)
    if start_time is not None:
        snapshot = snapshot.select_since(start_time)
    print_warnings(*snapshot.warnings)
    if directory:
        with directory:
            if labels_from:
                _write_labels(snapshot, labels_from, directory)
            if not updates_source:
                write_result_files(snapshot, directory)
            for sighting in snapshot.sightings:
                for index, crop in enumerate([sighting.crop, *sighting.other_crops]):
                    suffix = f"-{index + 1}" if index else ""
                    directory.file(f"{_CROPS}/{sighting.id}{suffix}.jpg").write_bytes(crop)
    _print_counts(snapshot, out or incident.directory)


def _store_review(incident: Incident, review: Review, is_required: bool) -> None:
    """A copy is still written from a result that is busy, read-only or edited."""
    try:
        incident.merge_review(review)
        incident.write_outputs()
    except (UavDetectorError, OSError) as error:
        if is_required:
            raise
        print_warnings(f"{incident.directory} was not updated: {error}")


def _write_labels(
    snapshot: IncidentSnapshot, sources: tuple[Path, ...], directory: OutputDirectory
) -> None:
    with show_progress("Identifying files", None) as advance:
        inputs = find_inputs(sources, advance)
    frame_count, warnings = write_review_labels(snapshot, inputs, directory.file)
    print_warnings(*warnings)
    print_lines(f"{frame_count} labelled frames, in {_LABELS}/")


def _print_counts(snapshot: IncidentSnapshot, directory: Path) -> None:
    verdicts = {key: decision.verdict for key, decision in snapshot.decisions.items()}
    for verdict, text in ((CONFLICT, "reviewers disagree on"), (REOPENED, "new evidence reopened")):
        if ids := sorted(key for key in verdicts if verdicts[key] == verdict):
            print_warnings(
                f"{text} sightings {', '.join(map(str, ids))}; they stay in the map files"
            )
    count = sum(verdict != REJECTED for verdict in verdicts.values())
    print_lines(f"{count} sightings; see {directory / layout.REPORT}")
