"""One flight's lines in an incident's detections file."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from uav_detector.core.files import ends_mid_line, replace_atomically
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.geo.projection import compute_radii_95, project_rays
from uav_detector.pipeline import FrameResult
from uav_detector.sinks.json_lines import build_line, build_position_fields

_POSITION_KEYS = ("position", "error_radius", "latitude", "longitude")


class DetectionLog:
    """Lines are appended as frames finish, so a kill loses none. `commit_lines` rewrites them
    with the final positions and sighting ids."""

    def __init__(self, path: Path, flight_number: int) -> None:
        self._path, self._flight_number = path, flight_number
        self._file = path.open("ab")
        self._file.write(b"\n" * ends_mid_line(path))
        self._start_offset = self._file.tell()
        # By a line's offset, and then by the key of its records.
        self._projections: dict[int, dict[str, GroundProjection | None]] = {}

    def append_frame(self, result: FrameResult, is_photo: bool) -> None:
        line = {"flight": self._flight_number, **build_line(result)}
        for record, sighting_id in zip(line["detections"], result.sighting_ids or (), strict=False):
            record["sighting"] = sighting_id
        if is_photo:
            self._projections[self._file.tell()] = {
                "detections": result.projection,
                "candidates": result.candidates.projection if result.candidates else None,
            }
        self._file.write(json.dumps(line).encode() + b"\n")
        self._file.flush()

    def close(self) -> None:
        self._file.close()

    def discard_lines(self) -> None:
        """Remove this run's lines. Call it after `close`."""
        with self._path.open("r+b") as file:
            file.truncate(self._start_offset)

    def commit_lines(self, get_final_id: Callable[[int, int], int]) -> None:
        """Call it after `close`. The lines of an earlier run of this flight are removed.
        `get_final_id` takes a track id and the sighting id that was written."""
        prefix, offset = b'{"flight": %d,' % self._flight_number, 0
        with (
            replace_atomically(self._path) as temporary_path,
            self._path.open("rb") as lines,
            temporary_path.open("wb") as output,
        ):
            for text in lines:
                if offset >= self._start_offset:
                    line = json.loads(text)
                    for key, projection in self._projections.get(offset, {}).items():
                        if projection and line.get(key):
                            _update_positions(line[key], projection)
                    for record in line["detections"]:
                        record["sighting"] = get_final_id(record["id"], record["sighting"])
                    output.write(json.dumps(line).encode() + b"\n")
                elif not text.startswith(prefix):
                    output.write(text)
                offset += len(text)


def _update_positions(records: list[dict[str, Any]], projection: GroundProjection) -> None:
    """Project each record's ray again, from the adjusted pose."""
    ground = project_rays([projection.view], projection.rays, projection.planes)
    world, radii = projection.view.calibration.world, compute_radii_95(ground.covariances)
    degrees = world.to_geodetic(ground.points) if projection.is_geodetic else None
    for row, record in enumerate(records):
        for key in _POSITION_KEYS:
            record.pop(key, None)
        point = ground.points[row] + world.to_pose_frame
        record |= build_position_fields(
            point, radii[row], None if degrees is None else degrees[row]
        )
