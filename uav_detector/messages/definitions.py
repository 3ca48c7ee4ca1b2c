"""The fields of the messages that are not ROS's own, for bags that hold no definitions."""

_VISION_4_1 = {
    "Point2D": "float64 x\nfloat64 y",
    "Pose2D": "vision_msgs/Point2D position\nfloat64 theta",
    "BoundingBox2D": "vision_msgs/Pose2D center\nfloat64 size_x\nfloat64 size_y",
    "BoundingBox3D": "geometry_msgs/Pose center\ngeometry_msgs/Vector3 size",
    "ObjectHypothesis": "string class_id\nfloat64 score",
    "ObjectHypothesisWithPose": (
        "vision_msgs/ObjectHypothesis hypothesis\ngeometry_msgs/PoseWithCovariance pose"
    ),
    "Detection2D": (
        "std_msgs/Header header\nvision_msgs/ObjectHypothesisWithPose[] results\n"
        "vision_msgs/BoundingBox2D bbox\nstring id"
    ),
    "Detection2DArray": "std_msgs/Header header\nvision_msgs/Detection2D[] detections",
    "Detection3D": (
        "std_msgs/Header header\nvision_msgs/ObjectHypothesisWithPose[] results\n"
        "vision_msgs/BoundingBox3D bbox\nstring id"
    ),
    "Detection3DArray": "std_msgs/Header header\nvision_msgs/Detection3D[] detections",
    "VisionClass": "uint16 class_id\nstring class_name",
    "LabelInfo": "std_msgs/Header header\nvision_msgs/VisionClass[] class_map\nfloat32 threshold",
    "VisionInfo": (
        "std_msgs/Header header\nstring method\nstring database_location\nint32 database_version"
    ),
}
_PX4_POSITION = (
    "uint64 timestamp\nuint64 timestamp_sample\nfloat64 lat\nfloat64 lon\nfloat32 alt\n"
    "float32 alt_ellipsoid\n{}float32 delta_alt\n{}uint8 lat_lon_reset_counter\n"
    "uint8 alt_reset_counter\n{}float32 eph\nfloat32 epv\nfloat32 terrain_alt\n"
    "bool terrain_alt_valid\nbool dead_reckoning"
)
_GIMBAL = (
    "{}\nuint8 target_system\nuint8 target_component\n{}\nfloat32 angular_velocity_x\n"
    "float32 angular_velocity_y\nfloat32 angular_velocity_z\nuint32 failure_flags\n"
)
_PX4_GIMBAL = _GIMBAL.format("uint64 timestamp", "uint16 device_flags\nfloat32[4] q")

DEFINITIONS = {
    **{f"vision_msgs/msg/{name}": fields for name, fields in _VISION_4_1.items()},
    "tf2_msgs/msg/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "px4_msgs/msg/VehicleOdometry": (
        "uint64 timestamp\nuint64 timestamp_sample\nuint8 pose_frame\nfloat32[3] position\n"
        "float32[4] q\nuint8 velocity_frame\nfloat32[3] velocity\nfloat32[3] angular_velocity\n"
        "float32[3] position_variance\nfloat32[3] orientation_variance\n"
        "float32[3] velocity_variance\nuint8 reset_counter\nint8 quality"
    ),
    "px4_msgs/msg/VehicleGlobalPosition": _PX4_POSITION.format(
        "bool lat_lon_valid\nbool alt_valid\n",
        "float32 delta_terrain\n",
        "uint8 terrain_reset_counter\n",
    ),
    "px4_msgs/msg/GimbalDeviceAttitudeStatus": (
        f"{_PX4_GIMBAL}float32 delta_yaw\nfloat32 delta_yaw_velocity\nuint8 gimbal_device_id\n"
        "bool received_from_mavlink"
    ),
    "mavros_msgs/msg/GimbalDeviceAttitudeStatus": _GIMBAL.format(
        "std_msgs/Header header", "uint16 flags\ngeometry_msgs/Quaternion q"
    ),
    "psdk_interfaces/msg/PositionFused": (
        "std_msgs/Header header\ngeometry_msgs/Point position\nuint8 x_health\nuint8 y_health\n"
        "uint8 z_health"
    ),
    "ffmpeg_image_transport_msgs/msg/FFMPEGPacket": (
        "std_msgs/Header header\nint32 width\nint32 height\nstring encoding\nuint64 pts\n"
        "uint8 flags\nbool is_bigendian\nuint8[] data"
    ),
    "foxglove_msgs/msg/CompressedVideo": (
        "builtin_interfaces/Time timestamp\nstring frame_id\nuint8[] data\nstring format"
    ),
}
# Before PX4 1.16. These are shorter, so a message fits only one layout.
OLDER_DEFINITIONS = {
    "px4_msgs/msg/VehicleGlobalPosition": _PX4_POSITION.format("", "", ""),
    "px4_msgs/msg/GimbalDeviceAttitudeStatus": f"{_PX4_GIMBAL}bool received_from_mavlink",
}
