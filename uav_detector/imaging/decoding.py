"""Decodes video packets on background threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Any

import av

from uav_detector.imaging.limits import MAX_PIXELS

_DECODER_COUNT = 2
_PREFETCH_COUNT = 6  # packets and drains


class _Decoder:
    """One codec context, which runs on its own thread."""

    def __init__(self, stream: Any, stack: ExitStack) -> None:
        self._stream, self._executor = stream, ThreadPoolExecutor(1)
        stack.callback(self._executor.shutdown, cancel_futures=True)
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}

    def submit_packet(self, packet: Any) -> Future[list[Any] | None]:
        """The result is the frames that became ready, or None if `packet` is damaged."""
        return self._executor.submit(self._decode_packet, packet)

    def submit_drain(self) -> Future[list[Any] | None]:
        """The result is the buffered frames. The next packet must be a key frame."""
        return self._executor.submit(self._drain_frames)

    def _decode_packet(self, packet: Any) -> list[Any] | None:
        try:
            return list(self._stream.decode(packet))
        except av.FFmpegError:
            return None

    def _drain_frames(self) -> list[Any]:
        frames = []
        with suppress(av.FFmpegError):
            frames = self._stream.decode(None)
        for frame in frames:
            frame.time_base = self._stream.time_base  # with no packet, PyAV may leave it out
        self._stream.codec_context.flush_buffers()
        return frames


class ParallelDecoder:
    """Runs of packets that start at a key frame are independent, so they alternate between
    decoders. A camera's frame has one slice, which a single decoder cannot parallelize."""

    def __init__(self, open_stream: Callable[[], Any], stack: ExitStack) -> None:
        """`open_stream` gives the video stream with a new codec context."""
        self._open_stream, self._stack = open_stream, stack
        self._decoders: list[_Decoder] = []
        self.damaged_count = 0

    def decode_packets(self, packets: Iterable[Any]) -> Iterator[Any]:
        """Yield the frames in order. None in `packets` ends a run. No packet is prefetched until
        the first frame has been yielded."""
        pending = deque[Future[list[Any] | None]]()
        run_index, prefetch_count, decoder = 0, 0, None
        for packet in packets:
            if packet is not None:
                decoder = decoder or self._get_decoder(run_index % _DECODER_COUNT)
                pending.append(decoder.submit_packet(packet))
            elif decoder:
                pending.append(decoder.submit_drain())
                run_index, decoder = run_index + 1, None
            while len(pending) > prefetch_count:
                frames = self._wait_for_frames(pending.popleft())
                prefetch_count = _PREFETCH_COUNT if frames else prefetch_count
                yield from frames
        if decoder:
            pending.append(decoder.submit_drain())
        while pending:
            yield from self._wait_for_frames(pending.popleft())

    def _get_decoder(self, index: int) -> _Decoder:
        if index == len(self._decoders):
            self._decoders.append(_Decoder(self._open_stream(), self._stack))
        return self._decoders[index]

    def _wait_for_frames(self, future: Future[list[Any] | None]) -> list[Any]:
        frames = future.result()
        self.damaged_count += frames is None
        return frames or []
