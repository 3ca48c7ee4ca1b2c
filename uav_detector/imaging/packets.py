"""Decoding video that arrives in packets."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, Generic, TypeVar

import av

from uav_detector.imaging.limits import MAX_PIXELS

T = TypeVar("T")
_MAX_IN_FLIGHT = 1000


class PacketDecoder(Generic[T]):
    """Yields each frame with the tag of the packet in which it began. Corrupt frames, and those
    before the first key frame, are skipped."""

    def __init__(self, codec: str, whole_frames: bool) -> None:
        """Unless packets are `whole_frames`, an image ends only when the next begins."""
        self.codec, self._whole_frames = codec, whole_frames
        self._context: Any = av.CodecContext.create(codec, "r")
        self._context.thread_type = "SLICE"  # frame threading would add latency
        self._context.options = {"max_pixels": str(MAX_PIXELS)}
        self._tags: dict[int, T] = {}
        self._count = self._fed = self._parsed = 0
        self._unparsed: deque[tuple[int, T]] = deque(maxlen=_MAX_IN_FLIGHT)  # by where each ends
        # FFmpeg waits for an H.264 key frame itself, and supports intra refresh.
        self._has_key_frame = codec == "h264"

    def decode(self, data: bytes, tag: T) -> Iterator[tuple[Any, T]]:
        if not data:  # FFmpeg treats an empty packet as end of stream
            return
        if self._whole_frames:
            yield from self._decode_packet(av.Packet(data), tag)
        else:
            self._fed += len(data)
            self._unparsed.append((self._fed, tag))
            yield from self._parse_bytes(data)

    def flush(self) -> Iterator[tuple[Any, T]]:
        if self._unparsed:
            yield from self._parse_bytes(None)
        yield from self._receive_frames(None)

    def _parse_bytes(self, data: bytes | None) -> Iterator[tuple[Any, T]]:
        for packet in self._context.parse(data):
            while len(self._unparsed) > 1 and self._unparsed[0][0] <= self._parsed:
                self._unparsed.popleft()
            self._parsed += packet.size
            yield from self._decode_packet(packet, self._unparsed[0][1])

    def _decode_packet(self, packet: Any, tag: T) -> Iterator[tuple[Any, T]]:
        packet.pts = self._count = self._count + 1
        self._tags[self._count] = tag
        self._tags.pop(self._count - _MAX_IN_FLIGHT, None)
        return self._receive_frames(packet)

    def _receive_frames(self, packet: Any) -> Iterator[tuple[Any, T]]:
        with suppress(av.FFmpegError):
            for image in self._context.decode(packet):
                self._has_key_frame |= image.key_frame
                if self._has_key_frame and not image.is_corrupt and image.pts in self._tags:
                    yield image, self._tags.pop(image.pts)
