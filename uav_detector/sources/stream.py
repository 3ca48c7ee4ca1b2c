"""A camera's live video over RTSP or UDP, or pushed over RTMP."""

import io
import ipaddress
import math
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

import av
import numpy as np

from uav_detector.core.urls import redact_url, resolve_rtmp_url
from uav_detector.frame import Frame
from uav_detector.geo.capture import CaptureMetadata
from uav_detector.geo.poses.telemetry import Telemetry
from uav_detector.imaging.bitstream import detect_nal_codec
from uav_detector.imaging.limits import MAX_PIXELS
from uav_detector.imaging.video import ANY_TAGS, convert_to_array
from uav_detector.messages.reading import FrameReader, LazyFrame
from uav_detector.sources.media.klv import KlvDecoder, find_klv_streams

_TIMEOUT_SECONDS, _RETRY_SECONDS = 3.0, 0.5
_RTMP_TIMEOUT_SECONDS = 15.0  # longer, because the pilot must restart a dropped RTMP stream
_MAX_DELAY_SECONDS, _MIN_RECOVERY_SECONDS = 1.0, 0.01
_MAX_PTS_GAP_SECONDS = 10.0  # above any key frame interval
_MAX_CLOCK_DRIFT = 0.002  # seconds per second by which a camera's clock may run slow
_OPTIONS = {
    "protocol_whitelist": "rtp,udp,tcp,tls",
    "rtsp_flags": "prefer_tcp",  # over a radio link, one lost datagram corrupts many frames
    "allowed_media_types": "video",
    "analyzeduration": "100000",
    "fpsprobesize": "0",
    "max_delay": "100000",
    "buffer_size": str(4 << 20),
    "overrun_nonfatal": "1",
}
_RTMP_OPTIONS = {
    "protocol_whitelist": "rtmp,tcp",
    "listen": "1",
    "timeout": str(round(_TIMEOUT_SECONDS)),  # of accept() only
    "rw_timeout": str(round(_RTMP_TIMEOUT_SECONDS * 1e6)),
    "analyzeduration": "2000000",  # audio may precede the first video packet
    "fpsprobesize": "0",
}
_MPEG_TS_SYNC, _RTP_MPEG_TS = 0x47, 33


class NetworkStream:
    """Decodes on its own thread, and reconnects until it is closed."""

    def __init__(
        self,
        url: str,
        on_frame: Callable[[LazyFrame], None],
        telemetry: Telemetry | None = None,
        get_time_ns: Callable[[], int] = time.time_ns,
    ) -> None:
        """`on_frame` runs on the decoding thread. Frames are stamped by `get_time_ns`, and take
        their intrinsics from `telemetry`."""
        self._is_listener = url.startswith("rtmp://")
        self._url = resolve_rtmp_url(url) if self._is_listener else url
        self._on_frame, self._get_time_ns = on_frame, get_time_ns
        self._reader, self._klv = FrameReader(telemetry), KlvDecoder()
        self._capture: CaptureMetadata | None = None
        self._capture_pts = math.nan
        self.name, self.problem = redact_url(self._url), ""
        self._closed = threading.Event()
        threading.Thread(target=self._run_reconnect_loop, daemon=True).start()

    def close(self) -> None:
        """Returns immediately. The socket is released within the timeout."""
        self._closed.set()

    def _run_reconnect_loop(self) -> None:
        while not self._closed.is_set():
            try:
                with _open_url(self._url) as container:
                    self.problem = self._decode_stream(container)
            except (av.ExitError, TimeoutError):
                self.problem = "no data is received"
                continue  # an RTMP publisher would be refused during a retry delay
            except Exception as error:  # its full text may contain the password
                self.problem = getattr(error, "strerror", None) or "it contains no video"
            self._closed.wait(_RETRY_SECONDS)

    def _decode_stream(self, container: Any) -> str:
        """Return the reason why decoding ended."""
        stream, clock = container.streams.video[0], _DelayEstimator()
        stream.codec_context.thread_type = "SLICE"  # frame threading would add latency
        stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
        has_key_frame = stream.codec_context.name != "hevc"  # FFmpeg waits for H.264's itself
        backlog = 0.0  # seconds; while it is nonzero, only key frames are decoded
        video_pts = None
        for packet in container.demux(stream, *find_klv_streams(container)[:1]):
            if self._closed.is_set():
                return ""
            pts = None if packet.pts is None else float(packet.pts * packet.time_base)
            if packet.stream.index != stream.index:
                self._klv.decode(bytes(packet), video_pts if pts is None else pts)
                continue
            video_pts = pts
            if backlog and not packet.is_keyframe:
                continue
            with suppress(av.FFmpegError):
                for image in packet.decode():
                    has_key_frame |= image.key_frame
                    delay = clock.estimate_delay(image.time)
                    if delay > _MAX_DELAY_SECONDS and not self._is_listener:
                        return "the link or the processor is too slow for it"
                    if backlog and delay > backlog - _MIN_RECOVERY_SECONDS:
                        # The delay is constant, so it is the link's and not a queue's.
                        clock, delay = _DelayEstimator(), 0.0
                    # A publisher may not reconnect, so an RTMP backlog is skipped instead.
                    backlog = delay if delay > _MAX_DELAY_SECONDS else 0.0
                    if has_key_frame and not image.is_corrupt:
                        self._emit_frame(image, delay)
        return "it ended"

    def _emit_frame(self, image: Any, delay: float) -> None:
        now_ns, self.problem = self._get_time_ns(), ""
        stamp_ns = max(now_ns - round(delay * 1e9), 0)
        metadata = Frame(
            np.zeros(0),
            stamp_ns,
            now_ns,
            camera="camera",
            modality=self._klv.modality,
            capture=self._find_capture(image.time, stamp_ns / 1e9),
        )
        self._on_frame(
            partial(self._reader.complete_frame, metadata, partial(convert_to_array, image))
        )

    def _find_capture(self, pts: float | None, stamp: float) -> CaptureMetadata | None:
        """Frames that share a KLV packet share its stamp, or it would count as several poses."""
        capture = None if pts is None else self._klv.find_capture(pts, pts)
        if pts is None or capture is None:
            return None
        if not math.isclose(capture.seconds, self._capture_pts, abs_tol=1e-4):
            self._capture_pts = capture.seconds
            self._capture = replace(capture, seconds=capture.seconds + stamp - pts)
        return self._capture


class _DelayEstimator:
    """Estimates each frame's delay relative to the fastest so far, by the camera's clock."""

    def __init__(self) -> None:
        self._min_offset, self._last_arrival, self._last_pts = math.inf, 0.0, 0.0

    def estimate_delay(self, pts_seconds: float | None) -> float:
        if pts_seconds is None:
            return 0.0
        now = time.monotonic()
        offset, elapsed = now - pts_seconds, now - self._last_arrival
        is_continuous = 0 < pts_seconds - self._last_pts < _MAX_PTS_GAP_SECONDS
        bound = self._min_offset + _MAX_CLOCK_DRIFT * elapsed if is_continuous else math.inf
        self._min_offset, self._last_arrival, self._last_pts = min(bound, offset), now, pts_seconds
        return offset - self._min_offset


def _open_url(url: str) -> Any:
    if url.startswith("rtmp://"):
        # No timeout for opening: it could expire during a publisher's handshake.
        timeouts = (None, _RTMP_TIMEOUT_SECONDS)
        return av.open(url, format="flv", options=_RTMP_OPTIONS, timeout=timeouts, **ANY_TAGS)
    settings: dict[str, Any] = {"timeout": _TIMEOUT_SECONDS, **ANY_TAGS}
    if url.startswith("rtsp"):
        return av.open(url, options=_OPTIONS, **settings)
    address = urlsplit(url)
    host, port = address.hostname or "0.0.0.0", address.port or 0
    first, options = _receive_first_datagram(host, port), _OPTIONS | {"localaddr": host}
    if _is_multicast(host):
        del options["localaddr"]
    if first[0] == _MPEG_TS_SYNC:
        return av.open(f"udp://{host}:{port}", format="mpegts", options=options, **settings)
    # Gimbal cameras send bare RTP, for which FFmpeg needs an SDP description.
    payload_type, start = first[1] & 0x7F, 12 + 4 * (first[0] & 0x0F)
    if first[0] & 0x10:  # a header extension
        start += 4 + 4 * int.from_bytes(first[start + 2 : start + 4], "big")
    codec = {"h264": "H264", "hevc": "H265"}[detect_nal_codec(first[start:])]
    lines = ["v=0", f"c=IN IP4 {host}", f"m=video {port} RTP/AVP {payload_type}"]
    lines += [f"a=rtpmap:{payload_type} {codec}/90000"] * (payload_type != _RTP_MPEG_TS)
    description = io.BytesIO("\r\n".join([*lines, ""]).encode())
    return av.open(description, format="sdp", options=options, **settings)


def _receive_first_datagram(host: str, port: int) -> bytes:
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as listener:
        listener.settimeout(_TIMEOUT_SECONDS)
        listener.bind((host, port))
        if _is_multicast(host):
            group = socket.inet_aton(host) + bytes(4)
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, group)
        return listener.recv(2048)


def _is_multicast(host: str) -> bool:
    return ipaddress.ip_address(socket.gethostbyname(host)).is_multicast
