"""Tells a peer that is down from one whose TLS settings do not match ours.

gRPC reports both as unavailable, and a caller waits for ever for a peer that is down.
"""

from __future__ import annotations

import re
import socket
import ssl

from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.credentials import Credentials
from tfmini_core.errors import OpError, UnauthenticatedError, UnavailableError

_PROBE_SECONDS = 2.0

_USE_MATCHING_CERTIFICATES = "give every process files from one run of `tfmini certs`"
_FAULTS_BY_PATTERN = {
    "PUBLIC_KEY_DECODE_ERROR": (
        "its certificate is signed with a kind of key that gRPC cannot use, such as Ed448",
        "use an authority with an RSA, P-256 or P-384 key, or `tfmini certs`",
    ),
    "CERTIFICATE_VERIFY_FAILED": (
        "its certificate has expired, or is not signed by TFMINI_TLS_CA",
        _USE_MATCHING_CERTIFICATES,
    ),
    "Hostname Verification|is not in peer certificate": (
        "its certificate is for another name",
        "set TFMINI_TLS_NAME to that name, or give this host to `tfmini certs --host`",
    ),
    "WRONG_VERSION_NUMBER": ("it does not use TLS", "set the TFMINI_TLS_ variables there too"),
}
# Failures after the peer has answered, but before HTTP/2 has begun.
_HUNG_UP = re.compile(
    "failed to connect to all .*(closed|reset by peer|Broken pipe|alert|end of|EOF|HTTP/2|stream)",
    re.IGNORECASE,
)


def tls_fault(details: str, address: Address, credentials: Credentials) -> OpError | None:
    """The mismatch behind a failure to connect, whose text gRPC gave as `details`, if any."""
    for pattern, (cause, fix) in _FAULTS_BY_PATTERN.items():
        if re.search(pattern, details):
            return UnauthenticatedError.of(cause, fix)
    if not _HUNG_UP.search(details):
        return None
    try:
        needs_certificate = _probe(address)
    except OSError:
        return None
    tls = credentials.tls
    if tls is None:
        return UnauthenticatedError.of("it uses TLS", "set the TFMINI_TLS_ variables here too")
    if not needs_certificate:
        return UnavailableError.of("it closed the connection")
    if tls.certificate is None:
        fix = "set TFMINI_TLS_CERT and TFMINI_TLS_KEY"
        return UnauthenticatedError.of("it needs a certificate from its callers", fix)
    return UnauthenticatedError.of(
        "it does not accept the certificate in TFMINI_TLS_CERT", _USE_MATCHING_CERTIFICATES
    )


def _probe(address: Address) -> bool:
    """Whether the peer hangs up on a caller with no certificate. Raises if it has no TLS."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Nothing is sent, and the answer only words an error, so there is nothing to protect.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["h2"])
    with (
        socket.create_connection(address, _PROBE_SECONDS) as plain,
        context.wrap_socket(plain) as secured,
    ):
        try:
            return not secured.recv(1)
        except TimeoutError:
            return False
        except OSError:
            return True
