"""Stream URLs, which may contain a password."""

import re
from contextlib import suppress
from importlib.util import find_spec
from urllib.parse import SplitResult, urlsplit

from uav_detector.core.errors import SettingError

_RTMP_PORT = 1935


def redact_url(url: str) -> str:
    """Return only the scheme, host and port. Passwords may be unescaped, or in the path or query,
    so an ambiguous URL is reduced to its scheme."""
    scheme, _, rest = url.partition("://")
    scheme = scheme if scheme.isalpha() and rest else "stream"
    host = re.fullmatch(r"([^/?@]*@)?(?P<host>([\w.-]*|\[[\da-f:]+\])(:\d+)?)([/?][^@]*)?", rest)
    return f"{scheme}://{host['host'] if host else '...'}"


def resolve_rtmp_url(url: str) -> str:
    """Return the address to listen on: loopback and port 1935, unless `url` gives others. The path
    is replaced, because a publisher is accepted under any application name and stream key."""
    address = _parse_listening_url(url)
    host = address.hostname or "127.0.0.1"
    return f"rtmp://{f'[{host}]' if ':' in host else host}:{address.port or _RTMP_PORT}/live/stream"


def check_stream(url: str) -> None:
    if not re.fullmatch(r"(rtsps?|rtp|udp)://\S+|rtmp://\S*", url):
        raise SettingError(
            "stream must begin with rtsp://, rtsps://, rtmp://, rtp:// or udp:// and contain no "
            f"space, got {redact_url(url)}"
        )
    if not url.startswith("rtsp"):
        _parse_listening_url(url)
    if not find_spec("av"):
        raise SettingError("stream needs PyAV: pip install av")


def _parse_listening_url(url: str) -> SplitResult:
    with suppress(ValueError):
        address = urlsplit(url)
        if address.port or (address.port is None and address.scheme == "rtmp"):
            return address
    raise SettingError(f"stream must have a port in [1, 65535], got {redact_url(url)}")
