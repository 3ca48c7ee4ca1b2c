"""One page's WebSocket, with flow control that bounds the delay of a new person.

The page acknowledges every message. At most `_WINDOW_BYTES` of video and backlog are ever
unacknowledged, in any buffer along the link, so an urgent message waits behind no more than that.
Frames are split into chunks, and an urgent message goes between two chunks.
"""

import asyncio
import math
import time
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

from aiohttp import WSMessage, web

from uav_detector.pipeline import FrameResult
from uav_detector.web.live_feed import LiveFeed
from uav_detector.web.live_messages import (
    VIDEO_LEVELS,
    encode_frame,
    encode_message,
    encode_sighting,
)

_WINDOW_BYTES = 10_000  # 0.4 s at 200 kbit/s
_CHUNK_BYTES = _WINDOW_BYTES // 3
_BACKLOG_WINDOW_BYTES = 1000  # a backlog can last for minutes, so it must not keep the link queued
_MIN_FRAME_INTERVAL_SECONDS = 0.08  # passes every frame of 10 Hz, despite jitter
# A frame that is acknowledged sooner raises the video level, and one that is later lowers it.
_FAST_FRAME_SECONDS, _SLOW_FRAME_SECONDS = 0.25, 0.6
_INITIAL_LEVEL = 2
_TRACK_POINTS_PER_MESSAGE = 100
_HEARTBEAT_SECONDS = 30.0
_ENCODER_POOL = ThreadPoolExecutor(1)  # slow requests can occupy the default executor
_WHOLE_MESSAGE, _CHUNK, _LAST_CHUNK = b"\0", b"\1", b"\2"  # the first byte of each message


async def serve_connection(feed: LiveFeed, request: web.Request) -> web.WebSocketResponse:
    socket = web.WebSocketResponse(compress=False, heartbeat=_HEARTBEAT_SECONDS)
    await socket.prepare(request)
    # A malformed message ends its own connection.
    with suppress(ConnectionError, ValueError, TypeError, LookupError, AttributeError):
        await _Connection(feed, socket, await socket.receive_json()).run()
    return socket


class _Connection:
    def __init__(self, feed: LiveFeed, socket: web.WebSocketResponse, resume: Any) -> None:
        """`resume` is what the page has from its previous connection."""
        self._feed, self._socket = feed, socket
        is_resumed = resume.get("session") == feed.session
        revisions = resume["revisions"] if is_resumed else {}
        self._track_length = max(int(resume["trackLength"]), 0) if is_resumed else 0
        missing = [
            (entry.sighting.rank[:2] if entry.sighting else (math.inf,), entry.revision, key)
            for key, entry in feed.entries.items()
            if revisions.get(str(key)) != entry.revision
        ]
        # Both are ordered sets of sighting ids. The backlog is sent from its end.
        self._urgent: dict[int, None] = {}
        self._backlog = dict.fromkeys(key for *_, key in sorted(missing))
        self._sent_crops: dict[int, bytes] = {}
        self._sent_status: object = None
        self._sent_result: FrameResult | None = None
        self._sent_bytes = self._acknowledged_bytes = 0
        self._chunks: deque[bytes] = deque()
        self._frame_end: float | None = None  # `_sent_bytes` after the frame that is in flight
        self._frame_start_time, self._level = -math.inf, _INITIAL_LEVEL
        self._is_visible, self._is_video_turn = True, False
        self._wake_event = asyncio.Event()

    def queue_sighting(self, sighting_id: int, is_urgent: bool) -> None:
        self._backlog.pop(sighting_id, None)
        queue = self._urgent if is_urgent or sighting_id in self._urgent else self._backlog
        queue[sighting_id] = None

    def wake_sender(self) -> None:
        self._wake_event.set()

    async def run(self) -> None:
        feed = self._feed
        hello = {"type": "hello", "session": feed.session, "revision": feed.revision}
        feed.subscribers.add(self)
        tasks = [
            asyncio.create_task(self._send_messages(encode_message(hello))),
            asyncio.create_task(self._receive_acknowledgements()),
        ]
        try:
            await next(asyncio.as_completed(tasks))
        finally:
            feed.subscribers.discard(self)
            for task in tasks:
                task.cancel()

    async def _receive_acknowledgements(self) -> None:
        async for message in self._socket:
            self._apply_acknowledgement(message)
            self.wake_sender()

    def _apply_acknowledgement(self, message: WSMessage) -> None:
        received_bytes, is_visible = message.json()
        self._acknowledged_bytes, self._is_visible = int(received_bytes), bool(is_visible)
        if self._frame_end is not None and self._acknowledged_bytes >= self._frame_end:
            seconds, self._frame_end = time.monotonic() - self._frame_start_time, None
            if seconds < _FAST_FRAME_SECONDS:
                self._level = min(self._level + 1, len(VIDEO_LEVELS) - 1)
            elif seconds > _SLOW_FRAME_SECONDS:
                self._level = max(
                    self._level - 1 - int(math.log2(seconds / _SLOW_FRAME_SECONDS)), 0
                )

    async def _send_messages(self, hello: bytes) -> None:
        message: bytes | None = _WHOLE_MESSAGE + hello
        while True:
            if message:
                self._sent_bytes += len(message)
                await self._socket.send_bytes(message)
            else:
                await self._wake_event.wait()
            self._wake_event.clear()
            await self._begin_frame()
            message = self._pop_message()

    async def _begin_frame(self) -> None:
        result, now = self._feed.result, time.monotonic()
        is_idle = self._is_visible and self._frame_end is None and not self._urgent
        is_due = now - self._frame_start_time >= _MIN_FRAME_INTERVAL_SECONDS
        if result and result is not self._sent_result and is_idle and is_due:
            self._sent_result, self._frame_start_time, self._frame_end = result, now, math.inf
            loop, level = asyncio.get_running_loop(), VIDEO_LEVELS[self._level]
            data = await loop.run_in_executor(_ENCODER_POOL, encode_frame, result, level)
            self._chunks += (
                data[start : start + _CHUNK_BYTES] for start in range(0, len(data), _CHUNK_BYTES)
            )

    def _pop_message(self) -> bytes | None:
        """Return the message with the highest priority that the window allows."""
        feed, in_flight = self._feed, self._sent_bytes - self._acknowledged_bytes
        if in_flight >= 2 * _WINDOW_BYTES:
            return None
        if self._sent_status is not feed.status:
            self._sent_status = feed.status
            return _WHOLE_MESSAGE + encode_message(feed.status | {"backlog": len(self._backlog)})
        if self._urgent:
            sighting_id = max(self._urgent, key=lambda key: feed.entries[key].alert_revision > 0)
            del self._urgent[sighting_id]
            return self._encode_sighting(sighting_id)
        if in_flight > _BACKLOG_WINDOW_BYTES:
            return self._pop_chunk() if in_flight + _CHUNK_BYTES <= _WINDOW_BYTES else None
        self._is_video_turn = not self._is_video_turn
        if self._is_video_turn:
            return self._pop_chunk() or self._pop_backlog()
        return self._pop_backlog() or self._pop_chunk()

    def _pop_chunk(self) -> bytes | None:
        if not self._chunks:
            return None
        chunk = self._chunks.popleft()
        if self._chunks:
            return _CHUNK + chunk
        self._frame_end = self._sent_bytes + len(_LAST_CHUNK + chunk)
        return _LAST_CHUNK + chunk

    def _pop_backlog(self) -> bytes | None:
        start = self._track_length
        if points := self._feed.track[start : start + _TRACK_POINTS_PER_MESSAGE]:
            self._track_length += len(points)
            return _WHOLE_MESSAGE + encode_message({"type": "track", "points": points})
        return self._encode_sighting(self._backlog.popitem()[0]) if self._backlog else None

    def _encode_sighting(self, sighting_id: int) -> bytes:
        entry = self._feed.entries[sighting_id]
        crop = entry.sighting.crop if entry.sighting else b""
        is_new_crop = self._sent_crops.get(sighting_id) != crop
        self._sent_crops[sighting_id] = crop
        return _WHOLE_MESSAGE + encode_sighting(sighting_id, entry, is_new_crop)
