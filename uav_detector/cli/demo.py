"""`uav-detector demo`"""

import statistics
from pathlib import Path

from uav_detector.bags.writer import list_bag_files
from uav_detector.cli.replay import replay_with_progress
from uav_detector.cli.terminal import print_lines, show_progress
from uav_detector.core.outputs import OutputDirectory
from uav_detector.geo.settings import GeoSettings
from uav_detector.inference.settings import DetectorSettings
from uav_detector.replay.incident import Incident
from uav_detector.replay.job import ReplayConfig, ReplayOptions
from uav_detector.replay.layout import SIGHTINGS, list_outputs
from uav_detector.replay.model_selection import ModelSelector
from uav_detector.sightings.log import read_sightings
from uav_detector.sim import survey as simulation
from uav_detector.sim.recording import record_survey

_FLIGHT = "simulated-flight"


def run(detector: DetectorSettings, out: Path = Path("demo"), overwrite: bool = False) -> int:
    """Fly a simulated thermal survey, replay it, and compare the sightings with the known truth.

    Args:
        out: The directory for the simulated bag, the report and the annotated video.
        overwrite: Replace a result in --out that is not an earlier demo's.
    """
    overwrite = overwrite or _contains_demo_result(out)
    OutputDirectory(out, list_outputs((), ()), overwrite)  # validate --out before simulating
    survey = simulation.Survey()
    with (
        OutputDirectory(out, (_FLIGHT,), overwrite) as directory,
        show_progress("Simulating", survey.frame_count) as advance,
    ):
        directory.register_files(*list_bag_files(_FLIGHT))
        record_survey(survey, directory.path / _FLIGHT, advance)
    geo, options = (
        GeoSettings(camera_pitch=simulation.CAMERA_PITCH),
        ReplayOptions(video=True, overwrite=overwrite),
    )
    config = ReplayConfig(ModelSelector(detector), options, geo)
    if status := replay_with_progress([out / _FLIGHT], out, config)[1]:
        return status
    sightings = list(read_sightings(out / SIGHTINGS))
    outcome = survey.score_sightings(sighting for sighting in sightings if sighting.confirmed)
    heading = f"Simulated flight: found {len(outcome.errors)} of {outcome.targets} targets"
    print_lines(f"{heading}, with {outcome.extra} false or repeated sightings.")
    if weak_count := sum(not sighting.confirmed for sighting in sightings):
        print_lines(f"{weak_count} more are listed with weak evidence.")
    if outcome.errors:
        mean, worst = statistics.fmean(outcome.errors), max(outcome.errors)
        print_lines(f"Positions are off by {mean:.1f} m on average, and {worst:.1f} m at worst.")
    print_lines(f"report: {out / 'report.html'}", f"video:  {out / 'annotated.mp4'}")
    return 0


def _contains_demo_result(out: Path) -> bool:
    """True only if the simulated flight is the only flight of the result."""
    return (out / _FLIGHT).exists() and all(f.name == _FLIGHT for f in Incident(out).flights)
