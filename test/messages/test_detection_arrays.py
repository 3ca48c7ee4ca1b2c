import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from uav_detector.bags.types import get_ros2_typestore
from uav_detector.core.detections import Detections
from uav_detector.messages.detection_arrays import serialize_detections_2d
from uav_detector.messages.reading import DETECTIONS_TYPE

TEXT = st.text(st.characters(codec="utf-8", exclude_characters="\0"), max_size=9)


@given(
    st.lists(st.tuples(TEXT, st.integers(0, 10**9)), max_size=5), TEXT, st.integers(0, 2 * 10**18)
)
def test_names_and_ids_of_any_length_read_back(rows, frame_id, stamp):
    count, (names, ids) = len(rows), zip(*rows, strict=True) if rows else ((), ())
    boxes = np.tile(np.float32([10, 20, 14, 28]), (count, 1))
    detections = Detections(boxes, np.full(count, 0.5, np.float32), np.arange(count))
    content = serialize_detections_2d(detections, names, stamp, frame_id, np.array(ids))
    message = get_ros2_typestore().deserialize_cdr(content, DETECTIONS_TYPE)
    assert (message.header.stamp.sec, message.header.stamp.nanosec) == divmod(stamp, 10**9)
    for detection, (name, track) in zip(message.detections, rows, strict=True):
        (result,), box = detection.results, detection.bbox
        assert (result.hypothesis.class_id, result.hypothesis.score) == (name, 0.5)
        assert (detection.id, detection.header.frame_id) == (str(track), frame_id)
        assert (box.center.position.x, box.center.position.y) == (12, 24)
        assert (box.center.theta, box.size_x, box.size_y) == (0, 4, 8)
        assert result.pose.pose.orientation.w == 1 and not result.pose.covariance.any()
    assert content.startswith(bytes(get_ros2_typestore().serialize_cdr(message, DETECTIONS_TYPE)))
