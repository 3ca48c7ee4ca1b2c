"""Client sockets for links that may fail at any time."""

import socket
import ssl
import sys

TIMEOUT_SECONDS = 3.0
# Without it, a connection whose radio link failed reports no error for a quarter of an hour.
_UNACKNOWLEDGED_TIMEOUT_MS = 15_000
_RECEIVE_BYTES = 1 << 16


def connect_tcp(host: str, port: int) -> socket.socket:
    connection = socket.create_connection((host, port), TIMEOUT_SECONDS)
    if sys.platform == "linux":
        connection.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, _UNACKNOWLEDGED_TIMEOUT_MS
        )
    return connection


def create_udp_socket(host: str, port: int) -> tuple[socket.socket, tuple[str, int]]:
    """Return an unconnected socket of the host's address family, and the resolved address."""
    addresses = socket.getaddrinfo(host, port, type=socket.SOCK_DGRAM)
    # Ground stations listen on IPv4, and a datagram cannot fall back to another address.
    family, *_, address = min(addresses, key=lambda entry: entry[0] != socket.AF_INET)
    udp_socket = socket.socket(family, socket.SOCK_DGRAM)
    udp_socket.settimeout(TIMEOUT_SECONDS)
    return udp_socket, (str(address[0]), port)


def receive_available(connection: socket.socket, timeout: float = 0.0) -> bytes:
    """Return the data that has arrived, after waiting up to `timeout` seconds for the first.
    Raises `ConnectionError` if the peer has closed a stream."""
    chunks = []
    try:
        connection.settimeout(timeout)
        while (chunk := connection.recv(_RECEIVE_BYTES)) or connection.type == socket.SOCK_DGRAM:
            chunks.append(chunk)
            connection.settimeout(0.0)
    except (BlockingIOError, TimeoutError, ssl.SSLWantReadError):
        return b"".join(chunks)
    finally:
        connection.settimeout(TIMEOUT_SECONDS)
    raise ConnectionResetError(0, "the server closed the connection")
