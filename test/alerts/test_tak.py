"""Cursor on Target, to listeners on loopback."""

import io
import socket
import ssl
import zipfile
from contextlib import closing
from dataclasses import replace

import pytest

from uav_detector.core.errors import SettingError
from uav_detector.sinks.tak import TakSink
from uav_detector.sinks.tak_settings import TakSettings

from support.alerts import PERSON, wait_until
from support.tak import CLIENT, SERVER, create_identity, parse_events

ROOT = create_identity("root")
INTERMEDIATE = create_identity("intermediate", ROOT)
DRONE = create_identity("drone", INTERMEDIATE, CLIENT)


@pytest.fixture
def server():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(20)
        yield listener


def open_sink(scheme, listener, **options):
    url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
    options = {name: str(value) for name, value in options.items()}
    return closing(TakSink(TakSettings(url, **options), "a"))


def accept_connection(server):
    connection = server.accept()[0]
    connection.settimeout(20)
    return connection


def receive_events(connection, count):
    data = b""
    while data.count(b"</event>") < count:
        chunk = connection.recv(4096)
        assert chunk
        data += chunk
    return parse_events(data)[:count]


def test_confirmed_sightings_are_sent_updated_and_withdrawn():
    with socket.socket(type=socket.SOCK_DGRAM) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.settimeout(20)
        with open_sink("udp", listener) as sink:
            unconfirmed = replace(PERSON, confirmed=False)
            sink.on_sightings({1: replace(PERSON, class_name="<dog>"), 2: unconfirmed, 3: None})
            (first,) = receive_events(listener, 1)
            sink.on_sightings({1: replace(PERSON, latitude=-33.6)})
            (moved,) = receive_events(listener, 1)
            sink.on_sightings({1: None})
            (deleted,) = receive_events(listener, 1)
    assert first.get("uid") == moved.get("uid") == deleted.find("detail/link").get("uid") == "a-1"
    point = first.find("point")
    assert [float(point.get(key)) for key in ("lat", "lon", "ce")] == [-33.5, 151.25, 4.5]
    assert first.find("detail/contact").get("callsign") == "<dog> 1"
    assert (float(moved.find("point").get("lat")), deleted.get("type")) == (-33.6, "t-x-d-d")


def test_all_markers_are_sent_after_reconnection(server):
    with open_sink("stcp", server) as sink:
        sink.on_sightings({1: PERSON})
        wait_until(lambda: "refused" in sink.problem)
        server.listen()
        for expected in (["a-1"], ["a-1", "a-2"]):
            with accept_connection(server) as connection:
                events = receive_events(connection, len(expected))
                assert sorted(event.get("uid") for event in events) == expected
            sink.on_sightings({2: replace(PERSON, id=2)})


def test_a_silent_tcp_peer_gets_one_event_per_connection_as_atak_requires(server):
    server.listen()
    with open_sink("tcp", server) as sink:
        sink.on_sightings({key: replace(PERSON, id=key) for key in (1, 2, 3)})
        for key in (1, 2, 3):
            with accept_connection(server) as connection, connection.makefile("rb") as stream:
                (event,) = parse_events(stream.read())
            assert event.get("uid") == f"a-{key}"
        assert not sink.problem


def test_a_tcp_server_that_sends_data_keeps_its_connection(server):
    server.listen()
    with open_sink("tcp", server) as sink, accept_connection(server) as connection:
        connection.sendall(b"<event/>")
        for key in (1, 2):
            sink.on_sightings({key: replace(PERSON, id=key)})
            assert receive_events(connection, 1)[0].get("uid") == f"a-{key}"


@pytest.mark.parametrize("url", ["127.0.0.1:8087", "https://127.0.0.1:8089", "tcp://127.0.0.1"])
def test_an_invalid_url_is_rejected(url):
    with pytest.raises(SettingError, match=f"tcp://HOST:PORT.* got {url}"):
        TakSettings(url)


def build_zip(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def build_data_package(suffix="", **overrides):
    preferences = {
        "caLocation": "/storage/emulated/0/atak/cert/truststore.p12",
        "caPassword": "public",
        "certificateLocation": "cert/drone.p12",
        "clientPassword": "a&amp;b",
    } | overrides
    entries = (f'<entry key="{key}{suffix}">{value}</entry>' for key, value in preferences.items())
    return build_zip(
        {
            "certs/config.pref": f"<preferences><preference>{''.join(entries)}</preference>"
            "</preferences>",
            "certs/drone.p12": DRONE.encode_pkcs12(b"a&b"),
            "certs/truststore.p12": ROOT.encode_truststore(b"public"),
        }
    )


def write_credentials(directory, files):
    """`files` maps parameters, or else file names, to content. Return the parameters."""
    for name, content in files.items():
        (directory / name).write_bytes(content)
    return {name: directory / name for name in files if "." not in name}


def create_server_context(directory, identity, client_authority=ROOT):
    path = directory / "server.pem"
    path.write_bytes(identity.encode_key() + identity.encode_certificates())
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(path, password="atakatak")
    context.load_verify_locations(cadata=client_authority.encode_certificates().decode())
    context.verify_mode = ssl.CERT_REQUIRED
    return context


def accept_tls(server, context):
    """Return None if the handshake fails."""
    with accept_connection(server) as connection:
        try:
            return context.wrap_socket(connection, server_side=True)
        except OSError:
            return None


CREDENTIAL_FORMS = {
    "pkcs12": lambda: {"tak_certificate": DRONE.encode_pkcs12()},
    "pkcs12 with a truststore and a password": lambda: {
        "tak_certificate": DRONE.encode_pkcs12(b"two words"),
        "tak_truststore": INTERMEDIATE.encode_truststore(b"two words"),
        "tak_password_file": b"\xef\xbb\xbftwo words\r\n",
    },
    "pem beside its key": lambda: {
        "tak_certificate": DRONE.encode_certificates(),
        "tak_certificate.key": DRONE.encode_key(),
        "tak_truststore": ROOT.encode_certificates(),
    },
    "pem with its key": lambda: {
        "tak_certificate": DRONE.encode_key() + DRONE.encode_certificates()
    },
    "data package": lambda: {"tak_certificate": build_data_package()},
    "nested data package": lambda: {
        "tak_certificate": build_zip({"a/inner.zip": build_data_package("0")})
    },
}


@pytest.mark.parametrize("form", CREDENTIAL_FORMS)
def test_tls_accepts_each_form_of_credentials(server, tmp_path, form):
    options = write_credentials(tmp_path, CREDENTIAL_FORMS[form]())
    context = create_server_context(tmp_path, create_identity("127.0.0.1", INTERMEDIATE, SERVER))
    server.listen()
    with open_sink("tls", server, **options) as sink:
        sink.on_sightings({1: PERSON})
        with accept_tls(server, context) as connection:
            assert connection.getpeercert()["subject"] == ((("commonName", "drone"),),)
            assert receive_events(connection, 1)[0].get("uid") == "a-1"


@pytest.mark.parametrize(
    ("name", "options", "attempt_count"),
    [("takserver", {}, 2), ("tak.example", {"tak_server_name": "tak.example"}, 1)],
)
def test_tls_accepts_the_default_or_the_given_server_name(
    server, tmp_path, name, options, attempt_count
):
    options = options | write_credentials(tmp_path, CREDENTIAL_FORMS["pkcs12"]())
    context = create_server_context(tmp_path, create_identity(name, INTERMEDIATE, SERVER))
    server.listen()
    with open_sink("ssl", server, **options) as sink:
        sink.on_sightings({1: PERSON})
        with [accept_tls(server, context) for _ in range(attempt_count)][-1] as connection:
            assert receive_events(connection, 1)[0].get("uid") == "a-1"


@pytest.mark.parametrize(
    ("identity", "client_authority", "attempt_count", "expected"),
    [
        (create_identity("tak.example", INTERMEDIATE, SERVER), ROOT, 2, "set tak_server_name"),
        (create_identity("127.0.0.1", create_identity("other"), SERVER), ROOT, 1, "tak_truststore"),
        (create_identity("127.0.0.1", INTERMEDIATE, CLIENT), ROOT, 1, "certificate is invalid"),
        (create_identity("127.0.0.1", ROOT, SERVER), create_identity("other"), 1, "rejected tak_c"),
    ],
    ids=["wrong name", "wrong issuer", "a client's certificate", "client rejected"],
)
def test_a_tls_failure_names_its_cause(
    server, tmp_path, monkeypatch, identity, client_authority, attempt_count, expected
):
    monkeypatch.setattr("uav_detector.sinks.tak_links._REPLY_TIMEOUT_SECONDS", 20)
    options = write_credentials(tmp_path, CREDENTIAL_FORMS["pkcs12"]())
    context = create_server_context(tmp_path, identity, client_authority)
    server.listen()
    with open_sink("tls", server, **options) as sink:
        sink.on_sightings({1: PERSON})
        assert not any(accept_tls(server, context) for _ in range(attempt_count))
        assert expected in wait_until(lambda: sink.problem)
        assert sink.pending_count == 1


@pytest.mark.parametrize(
    ("create_content", "expected"),
    [
        (lambda: DRONE.encode_pkcs12(b"other"), "set tak_password_file"),
        (lambda: DRONE.encode_key(b"other") + DRONE.encode_certificates(), "set tak_password_file"),
        (DRONE.encode_certificates, r"No such file.*\.key"),
        (ROOT.encode_truststore, "client certificate and its private key"),
        (lambda: ROOT.encode_key() + DRONE.encode_certificates(), "KEY_VALUES_MISMATCH"),
        (lambda: build_data_package(certificateLocation=""), "enrollment is not supported"),
        (lambda: build_data_package(caLocation="absent.p12"), "names absent.p12"),
        (lambda: build_data_package()[:200], "not a zip file"),
        (lambda: build_zip({"a.pref": bytes(5 << 20)}), "at most 4 MiB"),
        (bytes, "cannot decrypt"),
    ],
)
def test_unusable_credentials_are_rejected_at_startup(server, tmp_path, create_content, expected):
    options = write_credentials(tmp_path, {"tak_certificate": create_content()})
    with pytest.raises(SettingError, match=f"cannot use tak_certificate .*{expected}"):
        open_sink("tls", server, **options)


@pytest.mark.parametrize(("scheme", "certificate"), [("tls", ""), ("tcp", "drone.p12")])
def test_tls_and_a_certificate_require_each_other(server, scheme, certificate):
    with pytest.raises(SettingError, match="tls:// needs tak_certificate"):
        open_sink(scheme, server, tak_certificate=certificate)
