"""The vehicle of test_autopilots.py, as each driver would publish it."""

import numpy as np
import pymap3d
from scipy.spatial.transform import Rotation

from uav_detector.messages import building

HOME = (-41.3, 174.8, 20.0)
GEODETIC_POSITION = tuple(map(float, pymap3d.enu2geodetic(30, 40, 50, *HOME)))


def create_rotation(yaw, pitch):
    return Rotation.from_euler("ZY", [yaw, pitch], degrees=True)


BODY, LENS = create_rotation(60, 10), create_rotation(0, 45)  # ENU and FLU
_NED_BODY = create_rotation(30, -10)


def fill_fields(target, values):
    for name, value in zip("xyzw", values, strict=False):
        setattr(target, name, float(value))


def create_stamped(types, name, time_ns, frame="map", **fields):
    return types.create_message(name, header=building.build_header(types, time_ns, frame), **fields)


def _create_pose(types, time_ns, type_name="geometry_msgs/PoseStamped", frame="map", z=50):
    message = create_stamped(types, type_name, time_ns, frame)
    pose = getattr(message.pose, "pose", message.pose)
    fill_fields(pose.position, (30, 40, z))
    fill_fields(pose.orientation, BODY.as_quat())
    return message


def build_fix(types, time_ns, topic="/mavros/global_position/global"):
    position = dict(zip(("latitude", "longitude", "altitude"), GEODETIC_POSITION, strict=True))
    yield topic, create_stamped(types, "sensor_msgs/NavSatFix", time_ns, **position)


def build_mavros(types, time_ns):
    yield (
        "/mavros/local_position/pose",
        _create_pose(types, time_ns, z=58),
    )  # from the filter's origin
    yield "/mavros/global_position/local", _create_pose(types, time_ns, "nav_msgs/Odometry")
    yield from build_fix(types, time_ns)


def build_ardupilot(types, time_ns, prefix="/ap"):
    yield f"{prefix}/pose/filtered", _create_pose(types, time_ns, frame="base_link")
    yield from build_fix(types, time_ns, f"{prefix}/navsat")


def build_px4(types, time_ns, pose_frame=1):
    position, q = np.float32([40, 30, -50]), np.roll(_NED_BODY.as_quat(), 1).astype("f4")
    stamp = {"timestamp": time_ns // 1000}
    odometry = {"pose_frame": pose_frame, "position": position, "q": q}
    yield (
        "/fmu/out/vehicle_odometry",
        types.create_message("px4_msgs/VehicleOdometry", **stamp, **odometry),
    )
    coordinates = {
        "lat": GEODETIC_POSITION[0],
        "lon": GEODETIC_POSITION[1],
        "alt_ellipsoid": 70.0,
        "lat_lon_valid": True,
    }
    message = types.create_message("px4_msgs/VehicleGlobalPosition", **stamp, **coordinates)
    yield "/fmu/out/vehicle_global_position_v1", message


def build_dji(types, time_ns):
    attitude = create_stamped(types, "geometry_msgs/QuaternionStamped", time_ns)
    position = create_stamped(types, "psdk_interfaces/PositionFused", time_ns)
    fill_fields(attitude.quaternion, BODY.as_quat())
    fill_fields(position.position, (30, 40, 50))
    yield "/wrapper/psdk_ros2/attitude", attitude
    yield "/wrapper/psdk_ros2/position_fused", position
    yield from build_fix(types, time_ns, "/wrapper/psdk_ros2/gps_position_fused")


def build_dji_gimbal(types, time_ns):
    message = create_stamped(types, "geometry_msgs/Vector3Stamped", time_ns)
    fill_fields(message.vector, (0, np.pi / 4, 0))
    yield "/wrapper/psdk_ros2/gimbal_angles", message


def build_mavros_gimbal(flags):
    def build_messages(types, time_ns):
        message = create_stamped(
            types, "mavros_msgs/GimbalDeviceAttitudeStatus", time_ns, flags=flags
        )
        fill_fields(message.q, _get_gimbal_attitude(flags))
        yield "/mavros/gimbal_control/device/attitude_status", message

    return build_messages


def build_px4_gimbal(flags):
    def build_messages(types, time_ns):
        q = np.roll(_get_gimbal_attitude(flags), 1).astype("f4")
        fields = {"timestamp": time_ns // 1000, "device_flags": flags, "q": q}
        message = types.create_message("px4_msgs/GimbalDeviceAttitudeStatus", **fields)
        yield "/fmu/out/gimbal_device_attitude_status", message

    return build_messages


def _get_gimbal_attitude(flags):
    return create_rotation(90 if flags in (28, 76, 92) else 60, -45).as_quat()


def build_transform(types, time_ns, parent, child, shift, rotation):
    link = create_stamped(
        types, "geometry_msgs/TransformStamped", time_ns, parent, child_frame_id=child
    )
    fill_fields(link.transform.translation, shift)
    fill_fields(link.transform.rotation, rotation.as_quat())
    return types.create_message("tf2_msgs/TFMessage", transforms=[link])


def build_tf_vehicle(types, time_ns):
    yield "/tf", build_transform(types, time_ns, "map", "odom", (30, 0, 0), create_rotation(90, 0))
    yield (
        "/tf",
        build_transform(types, time_ns, "odom", "base_link", (40, 0, 50), create_rotation(-30, 10)),
    )


def build_tf_mount(types, time_ns):
    yield (
        "/tf",
        build_transform(types, time_ns, "base_link", "gimbal", (0, 0, 0), BODY.inv() * LENS),
    )
    optical = Rotation.from_euler("ZX", [-90, -90], degrees=True)
    yield "/tf_static", build_transform(types, 0, "gimbal", "eye", (0, 0, 0), optical)
