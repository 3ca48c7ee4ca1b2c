"""TLS credentials in the forms that TAK Server issues: a data package, PKCS #12 or PEM."""

import io
import secrets
import ssl
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, NamedTuple

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12
from defusedxml import ElementTree

from uav_detector.core.errors import SettingError, get_first_line
from uav_detector.sinks.tak_settings import TakSettings

_DEFAULT_PASSWORD = b"atakatak"  # of every file that TAK Server's scripts write
_MAX_FILE_BYTES = 4 << 20
_PEM_MARKER, _ZIP_MARKER = b"-----BEGIN ", b"PK\x03\x04"
_READ_ERRORS = (
    *(OSError, ValueError, TypeError, SyntaxError, RuntimeError, UnsupportedAlgorithm),
    *(zipfile.BadZipFile, zlib.error),
)


class _KeyStore(NamedTuple):
    key: Any
    certificates: list[x509.Certificate]  # the key's own first


@dataclass
class _Credentials:
    client: _KeyStore
    authorities: list[x509.Certificate]


def create_tls_context(settings: TakSettings) -> ssl.SSLContext:
    """The server's certificate must chain to the truststore. Without one, it must chain to an
    issuer in the client's file, or to one that the system trusts."""
    credentials = _load_credentials(settings)
    key, chain = credentials.client
    # create_default_context's VERIFY_X509_STRICT rejects the certificates of TAK Server's scripts.
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # a truststore may lack the root
    if not credentials.authorities:
        context.load_default_certs()
    for authority in credentials.authorities or chain[1:]:
        context.load_verify_locations(cadata=authority.public_bytes(serialization.Encoding.DER))
    # ssl reads a key only from a file, so it is written encrypted with a single-use password.
    password, encoding = secrets.token_hex().encode(), serialization.Encoding.PEM
    encryption = serialization.BestAvailableEncryption(password)
    content = key.private_bytes(encoding, serialization.PrivateFormat.PKCS8, encryption)
    content += b"".join(certificate.public_bytes(encoding) for certificate in chain)
    with (
        tempfile.TemporaryDirectory() as directory,
        _convert_errors("tak_certificate", settings.tak_certificate),
    ):
        path = Path(directory, "client.pem")
        path.write_bytes(content)
        context.load_cert_chain(path, password=password)
    return context


def _load_credentials(settings: TakSettings) -> _Credentials:
    password = _DEFAULT_PASSWORD
    if settings.tak_password_file:
        with _convert_errors("tak_password_file", settings.tak_password_file):
            password = _read_file(settings.tak_password_file).decode("utf-8-sig").strip().encode()
    with _convert_errors("tak_certificate", settings.tak_certificate):
        content = _read_file(settings.tak_certificate)
        if content.startswith(_ZIP_MARKER):
            credentials = _parse_data_package(content, password)
        else:
            if _PEM_MARKER in content and b"PRIVATE KEY" not in content:
                content += b"\n" + _read_file(Path(settings.tak_certificate).with_suffix(".key"))
            credentials = _Credentials(_parse_key_store(content, password), [])
        if not (credentials.client.key and credentials.client.certificates):
            raise ValueError("it must hold a client certificate and its private key")
    if settings.tak_truststore:
        with _convert_errors("tak_truststore", settings.tak_truststore):
            content = _read_file(settings.tak_truststore)
            credentials.authorities = _parse_key_store(content, password).certificates
    return credentials


def _parse_key_store(content: bytes, password: bytes) -> _KeyStore:
    if _PEM_MARKER in content:
        if b"-----BEGIN CERTIFICATE" not in content:
            raise ValueError("it has no CERTIFICATE block: use ca.pem in place of ca-trusted.pem")
        key = None
        if b"PRIVATE KEY" in content:
            with _convert_password_error("its private key"):
                is_encrypted = b"ENCRYPTED" in content
                key = serialization.load_pem_private_key(
                    content, password if is_encrypted else None
                )
        return _KeyStore(key, x509.load_pem_x509_certificates(content))
    with _convert_password_error("it as PKCS #12"):
        key, certificate, chain = pkcs12.load_key_and_certificates(content, password)
    return _KeyStore(key, [certificate, *chain] if certificate else chain)


def _parse_data_package(content: bytes, default_password: bytes) -> _Credentials:
    """A package's preferences name its two PKCS #12 files, and hold their passwords."""
    archive = zipfile.ZipFile(io.BytesIO(content))
    # Packages for ATAK are often wrapped in a second one.
    if inner_name := _find_member(archive, ".zip"):
        archive = zipfile.ZipFile(io.BytesIO(_read_limited(archive.open(inner_name))))
    if not (preferences_name := _find_member(archive, ".pref")):
        raise ValueError("the data package has no .pref file")
    root = ElementTree.fromstring(_read_limited(archive.open(preferences_name)))
    # The keys of the first connection may end in its index.
    preferences = {
        entry.get("key", "").removesuffix("0"): (entry.text or "").strip()
        for entry in root.iter("entry")
    }

    def read_key_store(location_key: str, password_key: str) -> _KeyStore | None:
        if not (file_name := preferences.get(location_key, "").rpartition("/")[2]):
            return None
        names = [name for name in archive.namelist() if name.rpartition("/")[2] == file_name]
        if not names:
            raise ValueError(f"{location_key} names {file_name}, which is not in the data package")
        password = preferences.get(password_key, "").encode() or default_password
        return _parse_key_store(_read_limited(archive.open(names[0])), password)

    client = read_key_store("certificateLocation", "clientPassword")
    if client is None:
        raise ValueError(
            "the data package has no client certificate, and enrollment is not supported: "
            "ask the server's administrator for one"
        )
    truststore = read_key_store("caLocation", "caPassword")
    return _Credentials(client, truststore.certificates if truststore else [])


def _find_member(archive: zipfile.ZipFile, suffix: str) -> str | None:
    names = (name for name in archive.namelist() if not name.startswith("__MACOSX/"))
    return next((name for name in names if name.lower().endswith(suffix)), None)


def _read_file(path: str | Path) -> bytes:
    return _read_limited(Path(path).expanduser().open("rb"))


def _read_limited(file: IO[bytes]) -> bytes:
    with file:
        content = file.read(_MAX_FILE_BYTES + 1)
    if len(content) > _MAX_FILE_BYTES:
        raise ValueError(f"a credential file must be at most {_MAX_FILE_BYTES >> 20} MiB")
    return content


@contextmanager
def _convert_password_error(subject: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(
            f"cannot decrypt {subject}: check the file, and if its password is not "
            f"{_DEFAULT_PASSWORD.decode()}, set tak_password_file"
        ) from error


@contextmanager
def _convert_errors(parameter: str, value: str) -> Iterator[None]:
    try:
        yield
    except _READ_ERRORS as error:
        raise SettingError(f"cannot use {parameter} {value}: {get_first_line(error)}") from error
