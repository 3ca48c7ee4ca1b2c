"""The transports of TAK inputs. Each method may raise `OSError`, after which the link is closed."""

import ipaddress
import math
import socket
import ssl
import struct
import time
from abc import ABC, abstractmethod

from uav_detector.core.errors import SettingError
from uav_detector.sinks.sockets import connect_tcp, create_udp_socket, receive_available
from uav_detector.sinks.tak_settings import TakSettings, parse_tak_url

_REPLY_TIMEOUT_SECONDS = 0.5
_PROBE_INTERVAL_SECONDS = 30.0
# TAK Server's setup names every server this. No public authority issues a name without a domain.
_DEFAULT_SERVER_NAME = "takserver"
_NAME_MISMATCH_CODES = (62, 64)  # OpenSSL's X509_V_ERR_HOSTNAME_MISMATCH and IP_ADDRESS_MISMATCH
_LOOPBACK_INTERFACE = "lo"


class TakLink(ABC):
    def __init__(self, host: str, port: int) -> None:
        self._host, self._port = host, port
        self._socket: socket.socket | None = None

    @abstractmethod
    def _open_socket(self) -> socket.socket: ...

    def poll_socket(self) -> None:
        """Connect if necessary, and discard received data: a server forwards other clients'
        events, and blocks unless they are read."""
        receive_available(self._get_socket())

    def send_event(self, event: bytes) -> None:
        self._get_socket().sendall(event)

    def close(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None

    def _get_socket(self) -> socket.socket:
        self._socket = self._socket or self._open_socket()
        return self._socket


class _StreamLink(TakLink):
    def _open_socket(self) -> socket.socket:
        return connect_tcp(self._host, self._port)


class _TcpLink(_StreamLink):
    """ATAK parses one event when the connection closes, and never sends data. So each event gets
    its own connection, until received data identifies the peer as a streaming server."""

    _is_streaming, _probe_time = False, -math.inf

    def poll_socket(self) -> None:
        try:
            self._is_streaming |= bool(receive_available(self._get_socket()))
        except ConnectionResetError:
            if self._is_streaming:
                raise
            self.close()  # the peer may close an idle connection

    def send_event(self, event: bytes) -> None:
        super().send_event(event)
        if not self._is_streaming and time.monotonic() >= self._probe_time:
            self._probe_time = time.monotonic() + _PROBE_INTERVAL_SECONDS
            try:  # some servers reply only after the first event
                reply = receive_available(self._get_socket(), _REPLY_TIMEOUT_SECONDS)
            except ConnectionResetError:
                reply = b""
            self._is_streaming = bool(reply)
        if not self._is_streaming:
            self.close()


class _TlsLink(TakLink):
    def __init__(self, host: str, port: int, context: ssl.SSLContext, server_name: str) -> None:
        super().__init__(host, port)
        self._context = context
        self._server_names = [server_name] if server_name else [host, _DEFAULT_SERVER_NAME]

    def _open_socket(self) -> socket.socket:
        for name in self._server_names:
            try:
                with connect_tcp(self._host, self._port) as connection:
                    self._socket = self._context.wrap_socket(connection, server_hostname=name)
            except ssl.SSLCertVerificationError as error:
                if error.verify_code not in _NAME_MISMATCH_CODES:
                    cause = f"the server's certificate is invalid ({error.verify_message})"
                    raise OSError(0, f"{cause}: check tak_truststore and the clock") from error
                continue
            try:  # in TLS 1.3, the server rejects a client after the handshake
                receive_available(self._socket, _REPLY_TIMEOUT_SECONDS)
            except OSError as error:
                reason = getattr(error, "reason", None) or error.strerror
                raise OSError(0, f"the server rejected tak_certificate ({reason})") from error
            return self._socket
        raise OSError(
            0,
            f"the server's certificate is not for {' or '.join(self._server_names)}: "
            "set tak_server_name to the name that it holds",
        )


class _UdpLink(TakLink):
    def _open_socket(self) -> socket.socket:
        self._socket, address = create_udp_socket(self._host, self._port)
        self._socket.connect(address)  # so that a closed port is reported
        return self._socket


class _MulticastLink(TakLink):
    """Sends on every interface, as ATAK does: a field network rarely has the default route."""

    def _open_socket(self) -> socket.socket:
        return create_udp_socket(self._host, self._port)[0]

    def poll_socket(self) -> None:
        pass

    def send_event(self, event: bytes) -> None:
        udp_socket, interfaces, sent_names = self._get_socket(), socket.if_nameindex(), set()
        for index, name in interfaces:
            try:
                request = struct.pack("8xi", index)  # Linux's ip_mreqn
                udp_socket.setsockopt(socket.IPPROTO_IP, socket.IP_MULTICAST_IF, request)
                udp_socket.sendto(event, (self._host, self._port))
            except OSError:
                continue
            sent_names.add(name)
        if not sent_names or (sent_names == {_LOOPBACK_INTERFACE} and len(interfaces) > 1):
            raise OSError(0, "no network interface is up")


def create_tak_link(settings: TakSettings) -> TakLink:
    """Raises `SettingError` for unusable credentials. Connects on first use."""
    scheme, host, port = parse_tak_url(settings.tak_url)
    if (scheme == "tls") != bool(settings.tak_certificate):
        raise SettingError(
            "a tak_url with tls:// needs tak_certificate, and no other scheme uses it; "
            f"got {scheme}:// and tak_certificate '{settings.tak_certificate}'"
        )
    if scheme == "tls":
        from uav_detector.sinks.tak_credentials import create_tls_context  # slow to import

        return _TlsLink(host, port, create_tls_context(settings), settings.tak_server_name)
    if scheme == "udp":
        return (_MulticastLink if _is_multicast_group(host) else _UdpLink)(host, port)
    return (_TcpLink if scheme == "tcp" else _StreamLink)(host, port)


def _is_multicast_group(host: str) -> bool:
    try:
        return ipaddress.IPv4Address(host).is_multicast
    except ValueError:
        return False
