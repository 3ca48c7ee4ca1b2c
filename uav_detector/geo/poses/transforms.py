"""tf's tree of frames, as far as it leads from a camera to the world."""

import math
import re
from functools import reduce
from typing import NamedTuple

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.geo.poses.buffer import (
    Pose,
    PoseBuffer,
    compose_poses,
    create_static_pose,
    is_plausible,
)

# By the names of REP 105, with or without a robot's prefix.
BODY = re.compile(r"(^|[/_])(base_link|base_footprint|body|fcu)$")
DJI_FPV_CAMERA = re.compile(r"fpv_camera_(link|stream)")  # its frame or topic; it has no gimbal
_WORLD = re.compile(r"(^|[/_])(map|odom|world)$")
_MAX_FRAMES = 200
_FROM_OPTICAL = np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]])


class Link:
    """The transform from a frame to its parent."""

    def __init__(self, parent: str, child: str) -> None:
        self.parent, self.child = parent, child
        self.history: PoseBuffer | None = None  # None if it is static
        self._newest = (np.zeros(3), np.eye(4)[3])

    def add(self, stamp: float | None, position: Array, quaternion: Array) -> None:
        self._newest = (position, quaternion)
        if stamp is not None:
            self.history = self.history or PoseBuffer(
                f"transform to {self.child}", may_be_slow=True
            )
            self.history.add(stamp, position, quaternion)

    @property
    def newest(self) -> Pose:
        return create_static_pose(*self._newest)


class Chain(NamedTuple):
    """Links from the outermost inward."""

    vehicle: list[Link]  # from the world to the body
    mount: list[Link]  # from the body to the image's frame
    is_optical: bool

    @property
    def known_until(self) -> float:
        return min((link.history.newest for link in self.mount if link.history), default=math.inf)

    @property
    def has_dji_gimbal(self) -> bool:
        """psdk_ros2 publishes angles from the horizon as a transform from the tilting body."""
        return any(link.child.endswith("psdk_gimbal_link") for link in self.mount)

    def get_pose(self, stamp: float) -> Pose:
        """Return the camera's pose in the body's axes."""
        poses = (
            link.history.get_pose(stamp) if link.history else link.newest for link in self.mount
        )
        return self._to_camera_axes(
            reduce(compose_poses, poses, create_static_pose(np.zeros(3), np.eye(4)[3]))
        )

    def get_track(self, stamps: Array) -> tuple[Array, Array]:
        positions, rotations = np.zeros((len(stamps), 3)), np.tile(np.eye(3), (len(stamps), 1, 1))
        for link in self.mount:
            translation, rotation = (
                link.history.get_track(stamps) if link.history else link.newest[:2]
            )
            positions, rotations = (
                positions + (rotations @ translation[..., None])[..., 0],
                rotations @ rotation,
            )
        return positions, rotations @ _FROM_OPTICAL if self.is_optical else rotations

    def _to_camera_axes(self, pose: Pose) -> Pose:
        return pose._replace(rotation=pose.rotation @ _FROM_OPTICAL) if self.is_optical else pose


class TransformTree:
    """One thread may add while another reads."""

    def __init__(self) -> None:
        self._links: dict[str, Link] = {}  # by child

    def add(
        self, parent: str, child: str, stamp: float | None, position: Array, quaternion: Array
    ) -> Link | None:
        """`stamp` is None for a static transform."""
        parent, child = parent.lstrip("/"), child.lstrip("/")
        link = self._links.get(child)
        if not is_plausible(position, quaternion) or (not link and len(self._links) >= _MAX_FRAMES):
            return None
        link = link if link and link.parent == parent else Link(parent, child)
        link.add(stamp, position, quaternion)
        self._links[child] = link
        return link

    def find_chain(self, frame: str) -> Chain | None:
        """Return None unless the chain reaches a vehicle frame. Camera drivers often publish a
        separate tree, which does not describe the mount."""
        frame, links = frame.lstrip("/"), list[Link]()
        frames = [frame]
        while (link := self._links.get(frames[-1])) and link.parent not in frames:
            if link.parent == "earth":  # its axes are not level
                break
            links.append(link)
            frames.append(link.parent)
        body_indices = (index for index, name in enumerate(frames) if BODY.search(name))
        moving_indices = (
            i for i, link in enumerate(links) if link.history and _WORLD.search(link.parent)
        )
        body = next(body_indices, next(moving_indices, None))
        if body is None:
            return None
        is_optical = "optical" in frame or not frame.endswith("link")
        return Chain(links[body:][::-1], links[:body][::-1], is_optical)
