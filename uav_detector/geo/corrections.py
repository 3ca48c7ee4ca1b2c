"""Messages about what geolocation has inferred from images and GNSS fixes."""

import math
from collections.abc import Mapping

from uav_detector.geo.poses.base import DEFAULT_HYPOTHESIS, Hypothesis, PoseCandidate
from uav_detector.geo.views import DELAYS, Calibration, View

_MIN_GROUND_OFFSET, _MIN_DELAY = 5.0, 0.1  # smaller ones are not reported
_MIN_AMBIGUITY = math.radians(3)


class CorrectionLog:
    def __init__(self, calibration: Calibration) -> None:
        self._calibration = calibration
        self._largest_ground_offset = 0.0
        self._latest: tuple[View, Mapping[Hypothesis, PoseCandidate]] | None = None

    def add_view(self, view: View, candidates: Mapping[Hypothesis, PoseCandidate]) -> None:
        self._latest = (view, candidates)
        # Ground that was measured under a wrong hypothesis is replaced later.
        if (ground := view.keyframe.ground) and view.measure_ambiguity() < _MIN_AMBIGUITY:
            offset = float(ground.plane[0])
            self._largest_ground_offset = max(self._largest_ground_offset, offset, key=abs)

    def list_messages(self) -> list[str]:
        delay, offset = DELAYS[self._calibration.delay], self._largest_ground_offset
        messages = []
        if abs(delay) >= _MIN_DELAY:
            order = "older" if delay > 0 else "newer"
            messages.append(f"the images are {abs(delay):.2f} s {order} than their stamps")
        if yaw := math.degrees(self._calibration.world.turn):
            messages.append(f"the pose's x axis is {yaw:.0f} degrees left of east")
        if abs(offset) >= _MIN_GROUND_OFFSET:
            side = "above" if offset > 0 else "below"
            messages.append(
                f"the ground lies up to {abs(offset):.0f} m {side} where it was assumed"
            )
        return [f"{text}, which was corrected" for text in messages] + self._describe_mount()

    def _describe_mount(self) -> list[str]:
        if self._latest is None:
            return []
        view, candidates = self._latest
        if (ambiguity := view.measure_ambiguity()) >= _MIN_AMBIGUITY:
            return [
                f"the camera's attitude is ambiguous by {math.degrees(ambiguity):.0f} degrees, "
                "which widens the error radius until image motion resolves it; "
                "mount_frame declares the convention"
            ]
        if (hypothesis := view.hypothesis) == DEFAULT_HYPOTHESIS:
            return []
        frame = candidates[hypothesis].frame.replace("north", "world")
        # The servo convention is a body frame, converted to the heading's for interpolation.
        frame = "body" if hypothesis.convention == "servo" else frame
        index = hypothesis.mount_index
        mount = f" on mount {index + 1} of the gimbal topic" if index else ""
        return [f"image motion selected mount_frame {frame}{mount}"]
