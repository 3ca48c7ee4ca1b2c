"""Video files, through PyAV."""

import math
from collections.abc import Generator, Iterator
from contextlib import ExitStack, closing
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import cv2
import numpy as np

from uav_detector.core.arrays import Array
from uav_detector.core.errors import FrameError, get_first_line
from uav_detector.imaging.decoding import ParallelDecoder
from uav_detector.imaging.limits import check_size
from uav_detector.imaging.sampling import SamplePlan, Schedule

# Cameras write tags that are not UTF-8, which PyAV refused by default until it dropped the option.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
_DEFAULT_RATE = 30.0
_MAX_ORDINARY_BITS = 10  # deeper colour holds raw counts, which need the contrast mapping
_MAX_ENCODED_SIDE = 8192
_MAX_GROUP_PACKETS = 300  # packets held at once
_MAX_LOST_SECONDS = 1.0  # of damaged frames in a complete video; a lost radio packet costs less
_PROBE_COUNT, _PROBE_BYTES, _MAX_ZERO_FRACTION = 200, 1024, 0.01


class VideoReader:
    """Yields each frame's seconds from the first, and its pixels at their own depth."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []  # of the last reading
        self.is_complete = True  # False if the last reading lost more than a few frames
        self._first: float | None = None  # the time of its first frame
        # The latest time of the packets so far, and their widest gap.
        self._end, self._step = 0.0, 1 / _DEFAULT_RATE
        self._packet_count = self._zeroed_count = 0
        with open_video(path) as container:
            stream = container.streams.video[0]
            self.size = (stream.codec_context.width, stream.codec_context.height)  # not rotated
            check_size(*self.size)
            self.pixel_count = math.prod(self.size)
            # MP4 states all that these decoders need, and probing decodes a key frame.
            is_self_describing = stream.codec_context.name in ("h264", "hevc")
            self._needs_probing = not (is_self_describing and "mp4" in container.format.name)
            self.creation_time = str(
                (stream.metadata | container.metadata).get("creation_time", "")
            )
            rate = float(stream.average_rate or 0)
            self.rate = rate if 0 < rate < 1000 else _DEFAULT_RATE
            self.declared_frames = int(stream.frames)
            self.seconds = (stream.duration or 0) * float(stream.time_base or 0)
            if not self.seconds and len(container.streams) == 1:
                self.seconds = (container.duration or 0) / av.time_base

    def __iter__(self) -> Iterator[tuple[float, Array]]:
        return self.sample_frames(None)

    def read_first_time(self) -> float:
        """Return the presentation time of the first frame that can be decoded."""
        with closing(self._decode_frames(None)) as frames:
            return next((float(frame.time or 0) for frame in frames), 0.0)

    def sample_frames(self, schedule: Schedule | None) -> Iterator[tuple[float, Array]]:
        """Yield the frames that `schedule` selects, or all of them."""
        self.problems, self.is_complete, self._first, self._end = [], True, None, 0.0
        plan = SamplePlan(schedule, self.rate) if schedule else None
        seconds, step = -1 / self.rate, 1 / self.rate
        with closing(self._decode_frames(plan)) as frames:
            for frame in frames:
                time = (self._first or 0) + seconds + step if frame.time is None else frame.time
                self._first = time if self._first is None else self._first
                seconds = time - self._first
                if plan is None or plan.take_sample(seconds):
                    yield seconds, convert_to_array(frame)
        end = max(seconds, self._end)
        is_short = end + 2 * max(self._step, step) + 0.02 * self.seconds < self.seconds
        if is_short and not (plan and plan.is_finished):
            self._record_loss(f"it is {self.seconds:.1f} s long, and ends at {max(end, 0):.1f} s")

    def _record_loss(self, problem: str) -> None:
        self.problems.append(problem)
        self.is_complete = False

    def _decode_frames(self, plan: SamplePlan | None) -> Generator[Any, None, None]:
        try:
            with ExitStack() as stack:
                container = stack.enter_context(open_video(self.path, self._needs_probing))
                self._check_zero_blocks(container)
                unused_containers = [container]

                def open_stream() -> Any:
                    if not unused_containers:
                        unused_containers.append(
                            stack.enter_context(open_video(self.path, self._needs_probing))
                        )
                    return unused_containers.pop().streams.video[0]

                decoder = ParallelDecoder(open_stream, stack)
                self._packet_count = self._zeroed_count = 0
                yield from decoder.decode_packets(self._select_packets(container, plan))
                self._record_damage(decoder.damaged_count + self._zeroed_count)
        except (FrameError, OSError):
            self._record_loss("the file can no longer be read")

    def _check_zero_blocks(self, container: Any) -> None:
        """A demuxer with no index skips zeros silently, and takes its length from what is left."""
        is_indexed = any(name in container.format.name for name in ("mp4", "avi"))
        if is_indexed or not _is_entropy_coded(container.streams.video[0]):
            return
        if (fraction := _estimate_zero_fraction(self.path)) > _MAX_ZERO_FRACTION:
            self._record_loss(f"{fraction:.0%} of the file is zeros")

    def _record_damage(self, damaged_count: int) -> None:
        if damaged_count:
            self.problems.append(f"{damaged_count} damaged frames were skipped")
        if damaged_count > min(_MAX_LOST_SECONDS * self.rate, self._packet_count / 4):
            self.is_complete = False

    def _select_packets(self, container: Any, plan: SamplePlan | None) -> Iterator[Any]:
        """Yield the packets that `plan` needs, and None where packets are skipped."""
        stream = container.streams.video[0]
        is_entropy_coded = _is_entropy_coded(stream)
        for group, next_key in self._group_packets(container.demux(stream)):
            # Zeroed packets are counted even where sampling skips them.
            packets = [p for p in group if not is_entropy_coded or any(memoryview(p)[:16])]
            first_number, start = self._packet_count, 0
            self._packet_count += len(group)
            self._zeroed_count += len(group) - len(packets)
            # Planning needs the time of the first frame that can be decoded.
            while start < len(packets) and (plan is None or self._first is None):
                yield packets[start]
                start += 1
            if plan is None or self._first is None or not packets:
                continue
            if any(packet.pts is None for packet in packets):
                # Frames are then timed by counting them, so none may be skipped.
                times = [(first_number + index) / self.rate for index in range(len(packets))]
                plan.add_group(times, False, math.inf)
                stop = None
            else:
                times = [float(p.pts * p.time_base) - self._first for p in packets]
                stop = plan.add_group(times, packets[0].is_keyframe, next_key - self._first)
            yield from packets[start:stop]
            if stop is not None:
                yield None
                if plan.is_finished:
                    return

    def _group_packets(self, packets: Iterator[Any]) -> Iterator[tuple[list[Any], float]]:
        """From one key frame to the next, with that one's time if it is known."""
        group: list[Any] = []
        start = None
        try:
            for packet in (packet for packet in packets if packet.size):
                time = math.inf if packet.pts is None else float(packet.pts * packet.time_base)
                if packet.is_keyframe or len(group) == _MAX_GROUP_PACKETS:
                    yield group, time if packet.is_keyframe else math.inf
                    group = []
                group.append(packet)
                if time < math.inf:
                    start = time if start is None else start
                    end = max(self._end, time - start)
                    self._end, self._step = end, max(self._step, end - self._end)
        except (av.FFmpegError, IndexError) as error:
            self._record_loss(f"reading stopped part-way: {get_first_line(error)}")
        yield group, math.inf


def _is_entropy_coded(stream: Any) -> bool:
    """Whether a run of zero bytes is invalid in the stream, as it is not in raw video."""
    return stream.codec_context.name in ("h264", "hevc", "mjpeg", "mpeg4", "mpeg2video")


def _estimate_zero_fraction(path: Path) -> float:
    size, zero_count = path.stat().st_size, 0
    with path.open("rb") as file:
        for index in range(_PROBE_COUNT):
            file.seek(index * max(size - _PROBE_BYTES, 0) // _PROBE_COUNT)
            zero_count += not any(file.read(_PROBE_BYTES))
    return zero_count / _PROBE_COUNT


def open_video(path: Path, needs_probing: bool = True) -> Any:
    refusal = f"cannot read {path}: it is not an image or a playable video"
    try:
        # A playlist could otherwise send FFmpeg to the network.
        options = {"protocol_whitelist": "file"} | ({} if needs_probing else {"skip_frame": "all"})
        container = av.open(f"file:{path.absolute()}", options=options, **ANY_TAGS)
    except av.FFmpegError as error:
        raise FrameError(refusal) from error
    streams = container.streams.video
    if not (streams and streams[0].codec_context and streams[0].codec_context.width):
        container.close()
        raise FrameError(refusal)
    return container


def convert_to_array(frame: Any) -> Array:
    components = frame.format.components
    bits, grey = (
        max(component.bits for component in components),
        frame.format.name.startswith("gray"),
    )
    if grey:
        layout = "grayf32le" if bits > 16 else "gray16le" if bits > 8 else "gray"
    else:
        layout = "bgr48le" if bits > _MAX_ORDINARY_BITS else "bgr24"
    # Apply the rotation metadata.
    return np.ascontiguousarray(
        np.rot90(frame.to_ndarray(format=layout), round(frame.rotation / 90))
    )


class VideoWriter:
    """Writes H.264 that a browser plays. The first frame sets the size, and later ones are scaled
    to it."""

    def __init__(self, path: Path, rate: float) -> None:
        self._path, self._rate = path, Fraction(min(max(rate, 1.0), 120.0)).limit_denominator(1001)
        self._stream: Any = None

    def write(self, bgr: Array) -> None:
        if self._stream is None:
            self._stream = self._open_stream(*bgr.shape[1::-1])
        size = (self._stream.codec_context.width, self._stream.codec_context.height)
        bgr = np.asarray(bgr if bgr.shape[1::-1] == size else cv2.resize(bgr, size), np.uint8)
        self._stream.container.mux(self._stream.encode(av.VideoFrame.from_ndarray(bgr, "bgr24")))

    def close(self) -> None:
        stream, self._stream = self._stream, None
        if stream is not None:
            with stream.container as container:
                container.mux(stream.encode())

    def _open_stream(self, width: int, height: int) -> Any:
        self._container = av.open(
            f"file:{self._path.absolute()}", "w", "mp4", options={"movflags": "+faststart"}
        )
        options = {"preset": "veryfast", "crf": "20"}
        stream = self._container.add_stream("libx264", self._rate, options=options)
        codec, scale = stream.codec_context, min(_MAX_ENCODED_SIDE / max(width, height), 1)
        codec.width, codec.height = (
            2 * max(round(side * scale / 2), 1) for side in (width, height)
        )
        codec.pix_fmt = "yuv420p"
        return stream
