"""Each firmware's gimbal messages give the true ground position, live and from a bag."""

from dataclasses import replace
from itertools import chain

import numpy as np
import pytest

from uav_detector.bags.reader import Bag
from uav_detector.bags.records import Topic
from uav_detector.bags.writer import BagWriter
from uav_detector.frame import Frame
from uav_detector.geo.geolocator import Geolocator
from uav_detector.geo.poses.gimbal import GimbalReport, GimbalReports
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.geo.problems import NoPositionError
from uav_detector.geo.projection import compute_radii_95, project_rays
from uav_detector.geo.settings import GeoSettings
from uav_detector.messages.discovery import find_telemetry
from uav_detector.messages.reading import register_frame
from uav_detector.messages.telemetry import feed_telemetry
from uav_detector.sources.bag.recording import BagRecording
from uav_detector.sources.recording import StreamSelection

from support import builders, gimbals
from support.gimbals import Flight, build_mavros_status, build_px4_status, to_nanoseconds
from support.observations import LENS

PIXELS = np.array([[320.0, 256], [200, 400]])
FIXED_MOUNT = {"camera_pitch": 45, "camera_yaw": 20}
HOVER = Flight(speed=0, sway=0)


def report_mavros(frame, flags, clock_offset=0):
    return lambda flight, t: [
        build_mavros_status(flight.get_joint(t, frame), t + clock_offset, flags)
    ]


def report_px4(frame, flags, **fields):
    return lambda flight, t: [build_px4_status(flight.get_joint(t, frame), t, flags, **fields)]


def report_transforms(link):
    return lambda flight, t: gimbals.build_gimbal_transforms(flight, t, link)


def report_dji(flight, t):
    return [gimbals.build_dji_angles(flight, t)]


def report_nothing(flight, t):
    return []


def report_two_mounts(interval, other_attitude):
    """The camera is on the second mount."""
    return lambda flight, t: [
        build_mavros_status(gimbals.create_attitude(*other_attitude), t, 44),
        build_mavros_status(flight.get_joint(t, "heading"), t + interval, 44),
    ]


def report_two_px4_devices(flight, t):
    fields = {"received_from_mavlink": True}
    return [
        build_px4_status(gimbals.create_attitude(0, 90), t, 44, gimbal_device_id=154, **fields),
        build_px4_status(flight.get_joint(t, "heading"), t, 44, gimbal_device_id=171, **fields),
    ]


def generate_messages(flight, report, seconds, gimbal_rate, frame_id):
    """Yield the arrival time, topic and message. Frames come at 2.5 Hz, and poses at 10 Hz."""
    for tick in range(-10, round(10 * seconds) + 1):
        t = tick / 10
        messages = [gimbals.build_pose(flight, t)]
        messages += report(flight, t) if tick % (10 // gimbal_rate) == 0 else []
        yield from ((to_nanoseconds(t), *pair) for pair in messages)
        if tick > 0 and tick % 4 == 1:
            header = builders.build_header(to_nanoseconds(t), frame_id)
            yield (
                to_nanoseconds(t),
                "/cam/image",
                builders.build_image(np.zeros((2, 2), "u1"), header),
            )


def read_live(messages, settings):
    """As the node does: no message is known before it arrives."""
    telemetry = Telemetry()
    geolocator = Geolocator.from_telemetry(telemetry, settings)
    topics = {Topic(name, message.__msgtype__, "cdr") for _, name, message in messages}
    discovered = find_telemetry(sorted(topics), "/cam/image", {}, settings, is_bag=False)
    roles = {options[0].name: role for role, options in discovered.topics.items()}
    for time_ns, topic, message in messages:
        if topic in roles:
            feed_telemetry(telemetry, roles[topic], message.__msgtype__, message, time_ns)
        elif topic == "/cam/image":
            frame = Frame(np.zeros(0), time_ns, time_ns, camera=message.header.frame_id)
            yield geolocator, register_frame(telemetry, frame)


def read_bag(messages, settings, path):
    with BagWriter(path) as writer:
        for time_ns, topic, message in messages:
            writer.write(topic, time_ns, message)
    with Bag(path) as bag:
        (stream,) = BagRecording(bag, settings).open_streams(StreamSelection(geolocate=True))
        for frame in chain.from_iterable(stream.read_batches()):
            yield stream.geolocator, frame


def simulate_flight(
    flight, report, bag_path=None, seconds=6, gimbal_rate=5, frame_id="eye", **settings
):
    """Return the errors and radii, each (frames, pixels): as first given, and as revised."""
    messages = list(generate_messages(flight, report, seconds, gimbal_rate, frame_id))
    settings, motion = GeoSettings(**settings), gimbals.GeometricMotion(flight)
    frames = read_bag(messages, settings, bag_path) if bag_path else read_live(messages, settings)
    projections, truths = [], []
    for geolocator, frame in frames:
        motion.frame_times.append((frame.stamp_ns - to_nanoseconds(0)) / 1e9)
        projections.append(
            geolocator.locate_pixels(PIXELS, frame.seconds, LENS, (640, 512), motion)
        )
        truths.append(flight.intersect_ground(PIXELS, motion.frame_times[-1]))
    geolocator.finish()
    revised = [project_rays([p.view], p.rays, p.planes) for p in projections]
    return [
        (
            np.linalg.norm(np.array([row.points[:, :2] for row in rows]) - truths, axis=2),
            np.array([compute_radii_95(row.covariances) for row in rows]),
        )
        for rows in (projections, revised)
    ]


@pytest.fixture(params=["live", "bag"])
def bag_path(request, tmp_path):
    return tmp_path / "bag" if request.param == "bag" else None


# By name: the reports, changes to the flight, and the arguments of `simulate_flight`.
SOURCES = {
    "px4 1.14 servo": (report_mavros("heading", 30), {}, {}),
    "px4 1.14 servo, stabilised by px4": (report_mavros("body", 30), {}, {"gimbal_rate": 1}),
    "px4 1.16 MNT_DO_STAB 1": (report_mavros("body", 28), {}, {}),
    "px4 1.17 MNT_DO_STAB 2": (report_px4("heading", 28), {}, {"gimbal_rate": 1}),
    "px4 1.17 MNT_DO_STAB 0": (report_px4("body", 12), {"is_stabilised": False}, {}),
    "ardupilot servo": (report_mavros("body", 44), {}, {}),
    "mavlink, yaw locked": (report_mavros("north", 28), {}, {}),
    "mavlink, own boot time": (report_mavros("heading", 44, clock_offset=-37), {}, {}),
    "two mounts": (report_two_mounts(0.001, (-20, 60)), {}, {}),
    "two mounts, one level": (report_two_mounts(0, (0, 0)), {}, {}),
    "two px4 devices": (report_two_px4_devices, {}, {}),
    "psdk tf": (report_transforms("psdk_gimbal_link"), {}, {"gimbal_rate": 1}),
    "psdk tf, renamed": (report_transforms("gimbal"), {}, {}),
    "psdk angles": (report_dji, {}, {"gimbal_rate": 1}),
    "undeclared stabilised mount": (report_nothing, {}, FIXED_MOUNT),
    "rigid mount": (report_nothing, {"is_stabilised": False}, FIXED_MOUNT),
}


@pytest.mark.parametrize("source", SOURCES)
def test_image_motion_selects_the_convention(source, bag_path):
    report, changes, arguments = SOURCES[source]
    (errors, radii), (final_errors, final_radii) = simulate_flight(
        replace(Flight(), **changes), report, bag_path, **arguments
    )
    # Until the images decide, a mount that faces the horizon gives no position.
    assert ((errors < radii) | (np.isnan(errors) & (source == "two mounts, one level"))).all()
    assert max(errors[-1].max(), final_errors.max()) < 2.5 and final_radii.max() < 11


@pytest.mark.parametrize("frame", ["heading", "body"])
@pytest.mark.parametrize("changes", [{"sway": 0}, {"speed": 0}], ids=["constant lean", "hover"])
def test_either_statistic_is_sufficient(changes, frame):
    errors, radii = simulate_flight(replace(Flight(), **changes), report_mavros(frame, 44))[1]
    assert errors.max() < 3.5 and radii.max() < 13


@pytest.mark.parametrize(
    ("flight", "frame", "flags"),
    [
        *((HOVER, frame, 28) for frame in ("north", "heading", "body")),
        (replace(Flight(), lean=0, bank=10, sway=0), "body", 44),
    ],
)
def test_the_radius_covers_hypotheses_that_the_images_cannot_separate(flight, frame, flags):
    errors, radii = simulate_flight(flight, report_mavros(frame, flags))[1]
    assert (errors < radii).all() and radii.min() > 13 and radii.max() < 50


@pytest.mark.parametrize(
    ("report", "flight", "settings"),
    [
        (report_mavros("body", 44), HOVER, {"mount_frame": "body"}),
        (report_mavros("north", 28), HOVER, {"mount_frame": "world"}),
        (
            report_nothing,
            replace(HOVER, is_stabilised=False),
            FIXED_MOUNT | {"mount_frame": "body"},
        ),
        (report_nothing, HOVER, FIXED_MOUNT | {"stabilised": True}),
        (report_px4("heading", 44, received_from_mavlink=True), HOVER, {}),
        (report_mavros("north", 76), HOVER, {}),
    ],
)
def test_a_declared_convention_needs_no_image_motion(report, flight, settings):
    errors, radii = simulate_flight(flight, report, seconds=0.5, **settings)[0]
    assert errors.max() < 2 and radii.max() < 11


def test_a_slew_between_slow_reports_widens_the_radius_and_is_corrected():
    flight = Flight(get_pan=lambda t: np.interp(t, [2, 3], [20, 45]))
    (errors, radii), (final_errors, _) = simulate_flight(flight, report_dji, gimbal_rate=1)
    assert errors.max() > 15 and (errors < radii).all() and np.median(radii) < 13
    assert final_errors.max() < 3.5


def test_a_gimbal_on_its_own_clock_is_synchronised_during_a_pan(bag_path):
    flight = Flight(get_pan=lambda t: 10 * t)
    errors, _ = simulate_flight(
        flight, report_mavros("north", 76, clock_offset=-0.9), bag_path, seconds=2
    )[0]
    assert errors.max() < 2.5


def test_the_dji_fpv_camera_does_not_follow_the_gimbal(bag_path):
    def report_other_camera(flight, t):
        return report_dji(replace(flight, pitch=80), t)

    flight, arguments = Flight(is_stabilised=False), {"frame_id": "fpv_camera_link", "seconds": 1}
    with pytest.raises(NoPositionError, match="give camera_pitch"):
        simulate_flight(flight, report_other_camera, bag_path and bag_path / "unset", **arguments)
    errors, _ = simulate_flight(
        flight, report_other_camera, bag_path and bag_path / "set", **arguments, **FIXED_MOUNT
    )[0]
    assert errors.max() < 2


def test_a_servo_step_or_a_stalled_link_is_not_a_second_mount_or_another_clock():
    telemetry = Telemetry()
    for tick in range(40):
        t, arrival = tick / 10, 2.5 if 10 < tick < 25 else tick / 10
        joint = gimbals.create_attitude(0, 90 if tick > 5 else 0)
        pose, status = gimbals.build_pose(HOVER, t)[1], build_mavros_status(joint, t, 44)[1]
        feed_telemetry(telemetry, "pose", pose.__msgtype__, pose, to_nanoseconds(t))
        feed_telemetry(telemetry, "gimbal", status.__msgtype__, status, to_nanoseconds(arrival))
        (series,) = telemetry.gimbals
        assert series.reported.newest == pytest.approx(to_nanoseconds(t) / 1e9, abs=1e-3)


def test_mounts_that_alternate_at_equal_intervals_are_separated():
    reports = GimbalReports()
    for tick in range(12):
        attitude = gimbals.create_attitude(tick, 30 + 40 * (tick % 2))
        if tick != 8:  # lost
            reports.add(GimbalReport(tick / 10, attitude.as_quat()))
    rotations = [series.reported.get_pose(0.8).rotation for series in reports]
    expected = [gimbals.create_attitude(8, pitch).as_matrix() for pitch in (30, 70)]
    assert np.array(rotations) == pytest.approx(np.array(expected), abs=1e-6)


@pytest.mark.parametrize(
    ("heights", "ground"),
    [
        ([12, 12, 12, 12, 0, 0, 0, 50], 0),  # zeroed at arming
        ([-140, -140, -140, -140, 0, 0, 0, 50], 0),  # at the first fix
        ([0, 40, 40, 15, 0, 0, 0, 50], 0),  # armed again, after a landing on a hill
        ([0, 30, 30, 30, 0, 0, 0, 20], -30),  # at the first fix, in a hover
        ([0, 0, 50, 50, 62, 62, 62, 62], 12),  # a reset of the estimator
    ],
)
def test_the_ground_follows_a_height_that_is_zeroed_before_take_off(heights, ground):
    """`heights` are reported ones, and step between the fourth and the fifth."""
    telemetry, times = Telemetry(), [0, 5, 10, 15, 17, 17.1, 18, 19, 29]
    for tick in range(291):
        message = gimbals.build_pose(HOVER, tick / 10)[1]
        message.pose.position.z = np.interp(tick / 10, times, [*heights[:4], *heights[3:]])
        feed_telemetry(telemetry, "pose", message.__msgtype__, message, 0)
    geolocator = Geolocator.from_telemetry(telemetry, GeoSettings(45, 20, stabilised=True))
    projection = geolocator.locate_pixels(PIXELS, to_nanoseconds(29) / 1e9, LENS, (640, 512))
    expected = np.column_stack([HOVER.intersect_ground(PIXELS, 0), [ground, ground]])
    assert projection.points == pytest.approx(expected, abs=1.5)
