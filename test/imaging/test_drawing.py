import numpy as np

from uav_detector.imaging.drawing import draw_detections, get_class_colour

from support.samples import build_detections


def test_labels_never_cover_a_box():
    corners = np.random.default_rng(0).uniform(0, (1340, 740), (300, 2)).round()
    boxes = build_detections(np.hstack([corners, corners + 14]), class_ids=1)
    image = draw_detections(np.full((765, 1360), 90, np.uint8), boxes, ["a", "pedestrian"])
    for x1, y1, x2, y2 in boxes.boxes.astype(int):
        inside = image[y1 : y2 + 1, x1 : x2 + 1]
        assert ((inside == 90).all(2) | (inside == get_class_colour(1)).all(2)).all()
    assert (image == 30).all(2).any()  # some labels did fit
