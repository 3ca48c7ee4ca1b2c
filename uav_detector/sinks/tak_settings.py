"""Where Cursor on Target is sent, and with which credentials."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple
from urllib.parse import urlsplit

from uav_detector.core.errors import SettingError
from uav_detector.core.options import define_option
from uav_detector.core.urls import redact_url

_SCHEMES = {"tls": "tls", "ssl": "tls", "tcp": "tcp", "stcp": "stcp", "udp": "udp"}


class TakAddress(NamedTuple):
    scheme: str
    host: str
    port: int


@dataclass(frozen=True)
class TakSettings:
    tak_url: str = define_option("", "tls://, tcp://, stcp:// or udp://HOST:PORT of a TAK input.")
    tak_certificate: str = define_option(
        "", "For tls://: a data package (.zip), a .p12 file, or a .pem file beside its .key."
    )
    tak_truststore: str = define_option(
        "", "The server's certificate authority (.p12 or .pem), if tak_certificate lacks it."
    )
    tak_password_file: str = define_option(
        "", "A file that holds the password of those files, if it is not atakatak."
    )
    tak_server_name: str = define_option(
        "", "The name in the server's certificate, if it is neither HOST nor takserver."
    )

    def __post_init__(self) -> None:
        if self.tak_url:
            parse_tak_url(self.tak_url)


def parse_tak_url(url: str) -> TakAddress:
    with suppress(ValueError):
        parts = urlsplit(url)
        if parts.scheme in _SCHEMES and parts.hostname and parts.port:
            return TakAddress(_SCHEMES[parts.scheme], parts.hostname, parts.port)
    raise SettingError(
        "tak_url must be tls://HOST:PORT, tcp://HOST:PORT, stcp://HOST:PORT or udp://HOST:PORT, "
        f"got {redact_url(url) if '@' in url else url}"
    )
