"""Why a frame has no position, or only part of one."""

from enum import Enum, auto
from typing import NamedTuple


class Cause(Enum):
    NO_MOUNT = auto()
    NO_POSE = auto()
    STALE_POSE = auto()
    OTHER_CLOCK = auto()
    NO_HEADING = auto()
    NO_INTRINSICS = auto()
    WRONG_INTRINSICS = auto()
    BELOW_GROUND = auto()
    OFF_TERRAIN = auto()
    FROZEN_IMAGE = auto()
    MOTION_MISMATCH = auto()
    NEAR_HORIZON = auto()
    NO_FIX = auto()
    LOST_FIX = auto()
    STALE_FIX = auto()


class Problem(NamedTuple):
    cause: Cause
    message: str  # includes the remediation


class NoPositionError(Exception):
    def __init__(self, cause: Cause, message: str) -> None:
        super().__init__(message)
        self.problem = Problem(cause, message)
