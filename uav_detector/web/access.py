"""The console's access rules. This module does not import aiohttp."""

import io
import ipaddress
import re
import secrets
import socket
from contextlib import suppress
from dataclasses import dataclass

import psutil
import segno

from uav_detector.core.errors import SettingError

LOOPBACK_HOST, ALL_INTERFACES = "127.0.0.1", "0.0.0.0"
_TOKEN_PATTERN = re.compile(r"[A-Za-z0-9_-]{16,128}")
_HOST_HEADER_PATTERN = re.compile(r"(?:\[([0-9a-f:.]+)\]|([a-z0-9._-]+))(?::[0-9]{1,5})?")


def create_token() -> str:
    return secrets.token_urlsafe(16)


def is_loopback(host: str) -> bool:
    address = _parse_address(host)
    return address.is_loopback if address else host == "localhost"


@dataclass(frozen=True)
class AccessPolicy:
    """The rules of one listening socket."""

    host: str = LOOPBACK_HOST
    token: str = ""  # may be empty only on loopback

    def __post_init__(self) -> None:
        if (self.token or not is_loopback(self.host)) and not _TOKEN_PATTERN.fullmatch(self.token):
            raise SettingError(
                "token must have 16 to 128 letters, digits, '-' or '_', "
                f"got {len(self.token)} characters"
            )

    def allows_host(self, header: str) -> bool:
        """Reject DNS names that a third party could rebind to this machine."""
        if not (match := _HOST_HEADER_PATTERN.fullmatch(header.lower())):
            return False
        name = match[1] or match[2]
        if is_loopback(name) or not self.token:
            return is_loopback(name)
        machine = socket.gethostname().lower()
        local_names = (self.host.lower(), machine, f"{machine}.local")
        return name in local_names or _parse_address(name) is not None

    def allows_token(self, token: str) -> bool:
        return not self.token or (token.isascii() and secrets.compare_digest(token, self.token))

    def list_urls(self, port: int) -> list[str]:
        """Return a URL, with the token, for each address on which the socket listens."""
        hosts = list_network_addresses() if self.host == ALL_INTERFACES else [self.host]
        query = f"?token={self.token}" if self.token else ""
        return [
            f"http://{f'[{host}]' if ':' in host else host}:{port}/{query}"
            for host in hosts or [LOOPBACK_HOST]
        ]


def list_network_addresses() -> list[str]:
    """Return the IPv4 addresses of the interfaces that are up, without loopback."""
    up_interfaces = {name for name, status in psutil.net_if_stats().items() if status.isup}
    return [
        entry.address
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if name in up_interfaces
        and entry.family == socket.AF_INET
        and not is_loopback(entry.address)
    ]


def format_qr_code(url: str) -> str:
    """Return a QR code as block characters, for a terminal."""
    text = io.StringIO()
    segno.make_qr(url).terminal(text, compact=True)
    return text.getvalue()


def build_qr_data_uri(url: str) -> str:
    return str(segno.make_qr(url).svg_data_uri(scale=6, light="white"))


def _parse_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    with suppress(ValueError):
        return ipaddress.ip_address(host)
    return None
