"""The simulated flight as a camera and an autopilot would publish it."""

from typing import Any

from uav_detector.frame import SIMULATED_CAMERA
from uav_detector.imaging.files import encode_image
from uav_detector.messages import building
from uav_detector.sim.survey import LENS, SurveySample

IMAGE_TOPIC = "/simulated/image_raw"
CAMERA_INFO_TOPIC = "/simulated/camera_info"
POSE_TOPIC = "/simulated/pose"
FIX_TOPIC = "/simulated/fix"


def build_messages(
    sample: SurveySample, stamp_ns: int, types: building.MessageTypes, compressed: bool
) -> dict[str, Any]:
    """By topic, with the image last."""
    header = building.build_header(types, stamp_ns, SIMULATED_CAMERA)
    pose = types.create_message(
        "geometry_msgs/PoseStamped", header=building.build_header(types, stamp_ns, "map")
    )
    position, orientation = pose.pose.position, pose.pose.orientation
    position.x, position.y, position.z = sample.position
    orientation.x, orientation.y, orientation.z, orientation.w = sample.quaternion
    fix = types.create_message("sensor_msgs/NavSatFix", header=header)
    fix.status.status = 0
    fix.latitude, fix.longitude, fix.altitude = sample.geodetic
    info = types.create_message(
        "sensor_msgs/CameraInfo",
        header=header,
        width=LENS.width,
        height=LENS.height,
        k=LENS.matrix.ravel(),
    )
    if compressed:
        image = building.build_compressed_image(types, encode_image(sample.image), "jpeg", header)
    else:
        image = building.build_image(types, sample.image, header)
    return {POSE_TOPIC: pose, FIX_TOPIC: fix, CAMERA_INFO_TOPIC: info, IMAGE_TOPIC: image}
