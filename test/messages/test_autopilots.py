"""One vehicle and camera in each autopilot's messages, replayed from a bag to one position.

The vehicle is 30 m east, 40 m north and 50 m up, heads 30 degrees and leans 10 forward. The lens
looks east, 45 degrees below the horizon, so its middle shows the ground 80 m east.
"""

import math
from functools import partial

import numpy as np
import pymap3d
import pytest
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from uav_detector.bags.reader import Bag
from uav_detector.bags.records import Record, Topic
from uav_detector.bags.types import BAG_TYPES, deserialize_record
from uav_detector.bags.writer import BagWriter
from uav_detector.core.errors import SettingError
from uav_detector.geo.problems import Cause
from uav_detector.geo.settings import GeoSettings
from uav_detector.messages.definitions import OLDER_DEFINITIONS
from uav_detector.messages.discovery import check_gimbal, find_telemetry
from uav_detector.sources.bag.recording import BagRecording
from uav_detector.sources.recording import StreamSelection

from support import autopilots, builders
from support.bags import START, create_drifting_frame
from support.observations import LENS

RIGID = {"camera_yaw": -60, "camera_pitch": 45, "stabilised": True}


def locate_centre_pixel(tmp_path, reports, **geo):
    """`reports` make (topic, message) pairs, from the message types and a stamp."""
    with BagWriter(tmp_path / "bag") as bag:
        for time_ns in range(START, START + 5 * 10**8, 10**8):
            for topic, message in (
                pair for report in reports for pair in report(BAG_TYPES, time_ns)
            ):
                bag.write(topic, time_ns, message)
        bag.write(
            "/cam/image",
            START,
            builders.build_image(
                create_drifting_frame(0), builders.build_header(START + 25 * 10**7, "eye")
            ),
        )
    with Bag(tmp_path / "bag") as bag:
        recording = BagRecording(bag, GeoSettings(**geo))
        (camera,) = recording.open_streams(StreamSelection(geolocate=True))
        (frame,) = (frame for batch in camera.read_batches() for frame in batch)
        if not (camera.geolocator and camera.geolocator.is_enabled):
            return None
        return camera.geolocator.locate_pixels(
            np.array([[320.0, 256]]), frame.seconds, LENS, (640, 512)
        )


@pytest.mark.parametrize(
    ("reports", "geo"),
    [
        ([autopilots.build_px4], RIGID),
        ([autopilots.build_ardupilot], RIGID),
        ([partial(autopilots.build_ardupilot, prefix="/ap/v1")], RIGID),
        ([autopilots.build_mavros], RIGID),
        ([autopilots.build_dji], RIGID),
        ([autopilots.build_tf_vehicle, autopilots.build_fix], RIGID),
        ([autopilots.build_tf_vehicle, autopilots.build_fix, autopilots.build_tf_mount], {}),
        ([autopilots.build_mavros, autopilots.build_tf_mount], {}),
        ([autopilots.build_dji, autopilots.build_dji_gimbal], {}),
        *(
            ([autopilots.build_mavros, autopilots.build_mavros_gimbal(flags)], {})
            for flags in (12, 28, 44, 60, 76, 92)
        ),
        *(([autopilots.build_px4, autopilots.build_px4_gimbal(flags)], {}) for flags in (44, 76)),
    ],
)
def test_every_autopilot_gives_the_same_position(tmp_path, reports, geo):
    projection = locate_centre_pixel(tmp_path, reports, **geo)
    assert projection.points[0] == pytest.approx([80, 40, 0], abs=0.01)
    assert projection.frame_id == "map"
    truth = pymap3d.enu2geodetic(80, 40, 0, *autopilots.HOME)[:2]
    assert projection.to_geodetic()[0] == pytest.approx(truth, abs=2e-7)


def test_a_cameras_own_tree_is_not_its_mount(tmp_path):
    def build_driver_transform(types, time_ns):
        yield (
            "/tf_static",
            autopilots.build_transform(
                types, time_ns, "camera_link", "eye", (0, 0, 0), autopilots.BODY
            ),
        )

    assert locate_centre_pixel(tmp_path, [autopilots.build_mavros, build_driver_transform]) is None


def test_a_px4_reset_preserves_geodetic_positions(tmp_path):
    def build_px4_with_reset(types, time_ns):
        for topic, message in autopilots.build_px4(types, time_ns):
            if time_ns > START + 10**8 and "odometry" in topic:
                message.reset_counter, message.position = 1, message.position + np.float32(2)
            yield topic, message

    truth = pymap3d.enu2geodetic(80, 40, 0, *autopilots.HOME)[:2]
    assert locate_centre_pixel(tmp_path, [build_px4_with_reset], **RIGID).to_geodetic()[
        0
    ] == pytest.approx(truth, abs=2e-7)


def test_px4_with_no_true_heading_gives_no_latitude(tmp_path):
    projection = locate_centre_pixel(
        tmp_path, [lambda *args: autopilots.build_px4(*args, pose_frame=2)], **RIGID
    )
    assert projection.to_geodetic() is None and projection.problem.cause is Cause.NO_HEADING


@pytest.mark.parametrize("name", OLDER_DEFINITIONS)
def test_px4_before_1_16_is_read_from_a_bag_with_no_definitions(name):
    store = get_typestore(Stores.EMPTY)
    store.register(get_types_from_msg(OLDER_DEFINITIONS[name], name))
    fields = {
        field: np.ones(4, "f4") if field == "q" else 1 for field, _ in store.fielddefs[name][1]
    }
    data = bytes(store.serialize_cdr(store.types[name](**fields), name))
    message = deserialize_record(Record(Topic("/a", name, "cdr"), 0, data))
    assert all(math.isclose(getattr(message, field), 1) for field in fields if field != "q")


@pytest.mark.parametrize(
    ("camera", "names", "chosen"),
    [
        ("/cam/image", ["/mavros/local_position/pose", "/goal_pose"], 0),
        ("/uav2/cam/image", ["/uav1/mavros/local_position/pose", "/uav2/ap/pose/filtered"], 1),
        ("/cam/image", ["/uav1/mavros/local_position/pose"], None),  # it may be another's
        ("/cam/image", ["/uas1/local_position/pose", "/uas2/local_position/pose"], None),
        ("/cam/image", ["/slam/pose"], None),
        ("/cam/image", ["/ap/v1/pose/filtered"], 0),
        ("/cam/image", ["/ap/v1/pose/filtered", "/ap/v2/pose/filtered"], None),
    ],
)
def test_live_topics_are_taken_only_if_they_are_this_vehicles(camera, names, chosen):
    topics = [Topic(name, "geometry_msgs/msg/PoseStamped", "cdr") for name in names]
    discovered = find_telemetry(topics, camera, {}, GeoSettings(90), is_bag=False)
    assert discovered.topics.get("pose") == (None if chosen is None else [topics[chosen]])
    assert ("pose" in discovered.unclear) == (chosen is None)


def test_the_fix_is_taken_from_the_vehicle_of_the_pose():
    pose = Topic("/ap/v2/pose/filtered", "geometry_msgs/msg/PoseStamped", "cdr")
    fixes = [Topic(f"/ap/v{n}/navsat", "sensor_msgs/msg/NavSatFix", "cdr") for n in (1, 2)]
    discovered = find_telemetry(
        [pose, *fixes], "/cam/image", {"pose": pose}, GeoSettings(90), False
    )
    assert discovered.topics["fix"] == fixes[1:] and not discovered.unclear


def test_a_gimbal_of_another_convention_is_refused():
    with pytest.raises(SettingError, match="gremsy"):
        check_gimbal("/ros2_gremsy/mount_orientation_local")
