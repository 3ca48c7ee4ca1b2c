"""Frames and detections from messages."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.boxes import as_boxes
from uav_detector.core.detections import Detections
from uav_detector.core.errors import FrameError
from uav_detector.frame import Frame
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.imaging.bitstream import START_CODES, detect_nal_codec, parse_codec_label
from uav_detector.messages.fields import get_frame_id, get_stamp_ns
from uav_detector.messages.images import decode_message, decode_video_frame, get_encoding

if TYPE_CHECKING:
    from uav_detector.imaging.packets import PacketDecoder

RAW, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
VIDEO_TYPES = ("ffmpeg_image_transport_msgs/msg/FFMPEGPacket", "foxglove_msgs/msg/CompressedVideo")
IMAGE_TYPES = (RAW, COMPRESSED, *VIDEO_TYPES)
DETECTIONS_TYPE = "vision_msgs/msg/Detection2DArray"
LazyFrame = Callable[[], Frame]  # decoding is deferred, because most frames may be dropped


class FrameReader:
    """For one topic. If it carries video, this must be given every message, in order."""

    def __init__(self, telemetry: Telemetry | None = None) -> None:
        self.telemetry = telemetry
        self._decoder: PacketDecoder[Frame] | None = None

    def read(self, message: Any, type_name: str, time_ns: int) -> Iterator[LazyFrame]:
        """The frames that a message completes. It arrived, or was recorded, at `time_ns`."""
        metadata = Frame(
            np.zeros(0),
            get_stamp_ns(message),
            time_ns,
            0,
            get_frame_id(message),
            get_encoding(message),
        )
        codec = detect_video_codec(message, type_name)
        if codec is None:
            yield partial(self.complete_frame, metadata, partial(decode_message, message))
            return
        if self._decoder is None or self._decoder.codec != codec:
            if not find_spec("av"):
                raise FrameError("video needs PyAV: pip install av")
            from uav_detector.imaging.packets import PacketDecoder

            # DJI's driver passes its stream on in pieces of any length.
            self._decoder = PacketDecoder(codec, whole_frames=type_name != RAW)
        yield from self._wrap_video_frames(self._decoder.decode(bytes(message.data), metadata))

    def flush(self) -> Iterator[LazyFrame]:
        return self._wrap_video_frames(self._decoder.flush()) if self._decoder else iter(())

    def complete_frame(self, metadata: Frame, pixels: Callable[[], Array]) -> Frame:
        """Decode the image, and attach the intrinsics if there is telemetry."""
        frame = replace(metadata, image=pixels())
        return register_frame(self.telemetry, frame) if self.telemetry else frame

    def _wrap_video_frames(self, images: Iterator[tuple[Any, Frame]]) -> Iterator[LazyFrame]:
        for image, metadata in images:
            decode_image = partial(decode_video_frame, image, metadata.encoding)
            yield partial(self.complete_frame, metadata, decode_image)


def register_frame(telemetry: Telemetry, frame: Frame) -> Frame:
    """Record the frame's frame_id and clock in `telemetry`, and return it with its intrinsics."""
    telemetry.camera_frame = frame.camera
    telemetry.clocks["image"] = (frame.seconds, frame.time_ns / 1e9)
    intrinsics = telemetry.get_intrinsics(frame.seconds)
    if frame.capture:
        telemetry.has_captures = True
        if intrinsics is None:
            intrinsics = frame.capture.build_camera_model(*frame.image.shape[1::-1])
    return replace(frame, intrinsics=intrinsics)


def detect_video_codec(message: Any, type_name: str) -> str | None:
    """Return None for a message that holds a standalone image."""
    label = get_encoding(message)
    codec = parse_codec_label(label)
    if type_name == COMPRESSED:  # its label is often wrong, so its bytes decide
        start = bytes(message.data[:6])
        return detect_nal_codec(start.lstrip(b"\0")[1:]) if start.startswith(START_CODES) else None
    if type_name in VIDEO_TYPES and not codec:
        raise FrameError(f"the video is '{label[:40]}', and only H.264 and H.265 are decoded")
    return codec


def read_detections(message: Any, ids: dict[str, int], numbered: Sequence[str]) -> Detections:
    """New class names are added to `ids`. A numeric name is an index into `numbered`."""
    boxes, scores, class_ids = [], [], []
    for detection in (detection for detection in message.detections if detection.results):
        best = max((result.hypothesis for result in detection.results), key=lambda h: h.score)
        name, box = best.class_id, detection.bbox
        if (
            name.isdecimal()
            and name not in numbered
            and len(name) < 9
            and int(name) < len(numbered)
        ):
            name = numbered[int(name)]
        x, y, half_width, half_height = (
            box.center.position.x,
            box.center.position.y,
            box.size_x / 2,
            box.size_y / 2,
        )
        boxes.append((x - half_width, y - half_height, x + half_width, y + half_height))
        scores.append(best.score)
        class_ids.append(ids.setdefault(name, len(ids)))
    if not (np.abs([*np.ravel(boxes), *scores]) < 1e9).all():
        raise ValueError("box coordinates and scores must be finite and below 1e9")
    return Detections(as_boxes(boxes), np.array(scores, np.float32), np.array(class_ids, np.int64))
