"""The transports of MAVLink. pymavlink's own hide their errors, and can open logs and programs."""

import re
import socket
from contextlib import suppress
from typing import NamedTuple, Protocol

from uav_detector.core.errors import SettingError
from uav_detector.sinks.sockets import (
    TIMEOUT_SECONDS,
    connect_tcp,
    create_udp_socket,
    receive_available,
)

_NETWORK_URL = re.compile(r"(udp|udpout|udpin|tcp):(?://)?(?:\[([\da-f:]+)\]|([\w.-]+)):(\d{1,5})")
_SERIAL_URL = re.compile(r"(?:serial:(?://)?)?(/dev/\S+|COM\d+)[:,]([1-9]\d{2,6})")
_DATAGRAM_BYTES = 1 << 16


class MavlinkAddress(NamedTuple):
    scheme: str
    location: str  # a host or a serial device
    number: int  # its port or baud rate


class MavlinkLink(Protocol):
    """Each method may raise `OSError`."""

    def read(self) -> bytes:
        """Return the data that has arrived, without blocking."""

    def write(self, data: bytes) -> None: ...

    def close(self) -> None: ...


def parse_mavlink_url(url: str) -> MavlinkAddress:
    if (match := _NETWORK_URL.fullmatch(url)) and 0 < int(match[4]) < 1 << 16:
        return MavlinkAddress(match[1], match[2] or match[3], int(match[4]))
    if match := _SERIAL_URL.fullmatch(url):
        return MavlinkAddress("serial", match[1], int(match[2]))
    raise SettingError(
        "mavlink_url must be udp://HOST:PORT, udpin://ADDRESS:PORT, tcp://HOST:PORT or "
        f"serial://DEVICE:BAUD, got {url}"
    )


def open_mavlink_link(address: MavlinkAddress) -> MavlinkLink:
    scheme, location, number = address
    if scheme == "serial":
        return _SerialLink(location, number)
    if scheme == "tcp":
        return _TcpLink(location, number)
    return _UdpLink(location, number, is_server=scheme == "udpin")


class _TcpLink:
    def __init__(self, host: str, port: int) -> None:
        self._socket = connect_tcp(host, port)

    def read(self) -> bytes:
        return receive_available(self._socket)

    def write(self, data: bytes) -> None:
        self._socket.sendall(data)

    def close(self) -> None:
        self._socket.close()


class _UdpLink:
    """A server sends to the source of the latest datagram."""

    def __init__(self, host: str, port: int, is_server: bool) -> None:
        self._socket, address = create_udp_socket(host, port)
        self._is_server, self._peer = is_server, None if is_server else address
        try:
            self._socket.setblocking(False)
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_BROADCAST, 1)
            self._socket.bind(address if is_server else ("", 0))
        except OSError:
            self.close()
            raise

    def read(self) -> bytes:
        datagrams = []
        with suppress(BlockingIOError):
            while True:
                datagram, source = self._socket.recvfrom(_DATAGRAM_BYTES)
                datagrams.append(datagram)
                self._peer = source if self._is_server else self._peer
        return b"".join(datagrams)

    def write(self, data: bytes) -> None:
        if self._peer:
            self._socket.sendto(data, self._peer)

    def close(self) -> None:
        self._socket.close()


class _SerialLink:
    def __init__(self, device: str, baud_rate: int) -> None:
        import serial

        self._port = serial.Serial(
            device, baud_rate, timeout=0, write_timeout=TIMEOUT_SECONDS, exclusive=True
        )

    def read(self) -> bytes:
        return self._port.read(_DATAGRAM_BYTES)

    def write(self, data: bytes) -> None:
        self._port.write(data)

    def close(self) -> None:
        self._port.close()
