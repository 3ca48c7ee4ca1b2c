"""Sightings and the camera's footprint as rviz markers."""

import heapq
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from geometry_msgs.msg import Point
from visualization_msgs.msg import Marker, MarkerArray

from uav_detector.core.arrays import Array
from uav_detector.core.classes import get_class_info
from uav_detector.geo.geolocator import GroundProjection
from uav_detector.imaging.drawing import get_class_colour
from uav_detector.sightings.sighting import Sighting

_MAX_TARGETS = 200
_WHITE, _GREY, _BLUE = (255, 255, 255), (150, 150, 150), (255, 170, 80)
_LABEL_OFFSET = np.array([0, 3.2, 3])  # does not cover the target in a top or a side view


def build_marker_array(
    projection: GroundProjection,
    sightings: Mapping[int, Sighting],
    class_names: Sequence[str],
    path: Sequence[Array],
) -> Any:
    """Build the complete set of markers. Stamps are zero, so that rviz does not wait for tf."""

    def create_marker(
        namespace: str, key: int, marker_type: int, bgr: tuple[int, int, int], size: float
    ) -> Any:
        message = Marker(ns=namespace, id=key, type=marker_type)
        message.header.frame_id = projection.frame_id
        message.color.b, message.color.g, message.color.r = (channel / 255 for channel in bgr)
        message.color.a = 1.0
        message.scale.x = message.scale.y = message.scale.z = size
        return message

    clear = create_marker("", 0, Marker.CUBE, _WHITE, 1.0)
    clear.action = Marker.DELETEALL
    markers = [clear]
    if len(projection.footprint):
        outline = create_marker("footprint", 0, Marker.LINE_STRIP, _WHITE, 0.3)
        outline.points = [_to_point(p) for p in (*projection.footprint, projection.footprint[0])]
        markers.append(outline)
    if len(path) > 1:
        markers.append(create_marker("path", 0, Marker.LINE_STRIP, _BLUE, 0.3))
        markers[-1].points = [_to_point(point) for point in path]
    camera = create_marker("camera", 0, Marker.SPHERE, _BLUE, 3.0)
    camera.pose.position = _to_point(projection.camera)
    markers.append(camera)

    camera_at = projection.camera.tolist()
    distances = ((math.dist(s.position, camera_at), s.id) for s in sightings.values() if s.position)
    for _, key in heapq.nsmallest(_MAX_TARGETS, distances):
        sighting = sightings[key]
        name, position = sighting.class_name, np.array(sighting.position)
        colour = get_class_colour(class_names.index(name)) if name in class_names else _WHITE
        is_search_target, is_confirmed = get_class_info(name).is_search_target, sighting.confirmed
        target = create_marker("targets", key, Marker.SPHERE, colour, 2.0 if is_confirmed else 1.0)
        target.pose.position = _to_point(position)
        markers.append(target)
        if is_confirmed and is_search_target and sighting.error_radius:
            disc = create_marker("radii", key, Marker.CYLINDER, colour, 2 * sighting.error_radius)
            disc.pose.position, disc.scale.z, disc.color.a = _to_point(position), 0.1, 0.15
            markers.append(disc)
        if is_confirmed or is_search_target:
            label = create_marker(
                "labels", key, Marker.TEXT_VIEW_FACING, _WHITE if is_confirmed else _GREY, 3.2
            )
            label.pose.position = _to_point(position + _LABEL_OFFSET)
            label.text = f"{sighting.label}{'' if is_confirmed else '?'}"
            markers.append(label)
    return MarkerArray(markers=markers)


def _to_point(position: Array) -> Any:
    x, y, z = position.tolist()
    return Point(x=x, y=y, z=z)
