"""Credentials like a TAK Server's, and Cursor on Target parsing."""

import datetime
import ipaddress
from typing import NamedTuple
from xml.etree import ElementTree

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import pkcs12
from cryptography.x509.oid import ExtendedKeyUsageOID

PEM = serialization.Encoding.PEM
SERVER, CLIENT = ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH


class Identity(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    chain: list  # its own certificate first

    def encode_certificates(self):
        return b"".join(certificate.public_bytes(PEM) for certificate in self.chain)

    def encode_key(self, password=b"atakatak"):
        encryption = serialization.BestAvailableEncryption(password)
        return self.key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, encryption)

    def encode_pkcs12(self, password=b"atakatak"):
        encryption = serialization.BestAvailableEncryption(password)
        first, *issuers = self.chain
        return pkcs12.serialize_key_and_certificates(b"", self.key, first, issuers, encryption)

    def encode_truststore(self, password=b"atakatak"):
        encryption = serialization.BestAvailableEncryption(password)
        return pkcs12.serialize_key_and_certificates(None, None, None, self.chain, encryption)


def create_identity(name, issuer=None, usage=None):
    """Without a `usage`, it is a certificate authority."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    builder = x509.CertificateBuilder(
        issuer.chain[0].subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        (now - datetime.timedelta(1)).replace(tzinfo=None),
        (now + datetime.timedelta(1)).replace(tzinfo=None),
    ).add_extension(x509.BasicConstraints(ca=not usage, path_length=None), True)
    if usage:
        is_address = name[0].isdigit()
        alias = x509.IPAddress(ipaddress.ip_address(name)) if is_address else x509.DNSName(name)
        builder = builder.add_extension(x509.SubjectAlternativeName([alias]), False)
        builder = builder.add_extension(x509.ExtendedKeyUsage([usage]), False)
    certificate = builder.sign(issuer.key if issuer else key, hashes.SHA256())
    return Identity(key, [certificate, *(issuer.chain if issuer else [])])


def parse_events(data):
    return [ElementTree.fromstring(chunk + b"</event>") for chunk in data.split(b"</event>")[:-1]]
