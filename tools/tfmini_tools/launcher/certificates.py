"""Makes one cluster's certificates. The authority's key is dropped, so no more can be signed."""

from __future__ import annotations

import hashlib
import ipaddress
import re
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from tfmini_core.cluster.credentials import ANY_TASK

_LOOPBACK = ("localhost", "127.0.0.1", "::1")
_CLOCK_SKEW = timedelta(days=1)
_HOST_NAME = re.compile(r"(\*\.)?[\w-]+(\.[\w-]+)*", re.ASCII)


def make_set(hosts: Sequence[str], days: int, secret: str | None = None) -> dict[str, bytes]:
    """Each file's content, by its name. A client's certificate cannot pass for a task's.

    All sets that are made from one `secret` have one authority, and so admit each other.
    """
    names = x509.SubjectAlternativeName(map(_host, [*(hosts or [ANY_TASK]), *_LOOPBACK]))
    signer = _new_key() if secret is None else _key_from(secret)
    issuer = _name(f"tfmini authority {signer.public_key().public_numbers().x % 2**32:08x}")
    now = datetime.now(UTC)

    def sign(
        subject: x509.Name, key: ec.EllipticCurvePrivateKey, *extensions: x509.ExtensionType
    ) -> bytes:
        builder = x509.CertificateBuilder(
            issuer_name=issuer,
            subject_name=subject,
            public_key=key.public_key(),
            serial_number=x509.random_serial_number(),
        )
        builder = builder.not_valid_before(now - _CLOCK_SKEW).not_valid_after(now + timedelta(days))
        builder = builder.add_extension(x509.BasicConstraints(key is signer, None), critical=True)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(signer, hashes.SHA256()).public_bytes(Encoding.PEM)

    calls, serves = ExtendedKeyUsageOID.CLIENT_AUTH, ExtendedKeyUsageOID.SERVER_AUTH
    roles: dict[str, list[x509.ExtensionType]] = {
        "task": [x509.ExtendedKeyUsage([serves, calls]), names],
        "client": [x509.ExtendedKeyUsage([calls])],
    }
    files = {"ca.pem": sign(issuer, signer)}
    for role, extensions in roles.items():
        key = _new_key()
        files[f"{role}.pem"] = sign(_name(f"tfmini {role}"), key, *extensions)
        files[f"{role}.key"] = key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
    return files


def _new_key() -> ec.EllipticCurvePrivateKey:
    return ec.generate_private_key(ec.SECP256R1())


def _key_from(secret: str) -> ec.EllipticCurvePrivateKey:
    # Anyone who connects sees a signature to test guesses against, so each guess is made costly.
    seed = hashlib.scrypt(
        secret.encode(), salt=b"tfmini authority", n=2**15, r=8, p=1, maxmem=2**26, dklen=31
    )
    # The seed has 31 bytes, so this is between 1 and the curve's order.
    return ec.derive_private_key(int.from_bytes(seed) + 1, ec.SECP256R1())


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _host(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text.strip("[]")))
    except ValueError:
        if not _HOST_NAME.fullmatch(text):
            raise ValueError(
                f"{text!r} is not one host name or IP address without a port"
            ) from None
        return x509.DNSName(text)
