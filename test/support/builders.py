"""Messages for bags."""

from functools import partial

from uav_detector.bags.types import BAG_TYPES, get_ros2_typestore
from uav_detector.messages import building
from uav_detector.messages.detection_arrays import serialize_detections_2d
from uav_detector.messages.reading import DETECTIONS_TYPE

build_header = partial(building.build_header, BAG_TYPES)
build_image = partial(building.build_image, BAG_TYPES)
build_compressed_image = partial(building.build_compressed_image, BAG_TYPES)


def build_detection_array(detections, names, head, track_ids=None):
    stamp = head.stamp.sec * 10**9 + head.stamp.nanosec
    content = serialize_detections_2d(detections, names, stamp, head.frame_id, track_ids)
    return get_ros2_typestore().deserialize_cdr(content, DETECTIONS_TYPE)


def build_pose(head, x=0.0, y=0.0, z=50.0):
    message = BAG_TYPES.create_message("geometry_msgs/PoseStamped", header=head)
    message.pose.position.x, message.pose.position.y, message.pose.position.z = x, y, z
    return message
