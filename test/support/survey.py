"""The simulated survey with targets that the fake model detects."""

import sys

from uav_detector.sim.survey import Survey

_HALF_SIZES = {"person": (5, 9), "vehicle": (16, 8)}
_MAX_BACKGROUND = 150


class RectangleSurvey(Survey):
    """The same flight, with a white rectangle for each target."""

    def __init__(self):
        super().__init__()
        self.scene.pixels.clip(0, _MAX_BACKGROUND, out=self.scene.pixels)

    def draw_target(self, image, x, y, index):
        dx, dy = _HALF_SIZES[self.scene.targets[index].class_name]
        x, y = round(x), round(y)
        if dx <= x <= image.shape[1] - dx and dy <= y <= image.shape[0] - dy:
            image[y - dy : y + dy, x - dx : x + dx] = 255


if __name__ == "__main__":
    from uav_detector.ros import simulated_camera

    simulated_camera.Survey = RectangleSurvey
    sys.exit(simulated_camera.main())
