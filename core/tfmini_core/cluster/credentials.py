"""The token and TLS certificates with which a process authenticates itself and its callers.

All of it comes from the environment, so that a training script needs no change and no secret
appears on a command line.
"""

from __future__ import annotations

import base64
import json
import os
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from tfmini_core.errors import InvalidArgumentError
from tfmini_core.system import settings

ANY_TASK = "task.tfmini.internal"  # a certificate's name for tasks whose hosts are not yet known
SECRET_FILES = ("TFMINI_TOKEN_FILE", "TFMINI_TLS_KEY")  # the variables that name secret files

_TOKEN = re.compile(r"[ -~]{1,1024}")  # what gRPC carries in a header
_PERSONAL = "tfmini-personal-"

# The kinds of key that gRPC's TLS can sign with, as DER object identifiers. In a certificate these
# occur only in the public key, so a search finds the kind without importing an X.509 parser.
_USABLE_KEYS = (
    bytes.fromhex("06092a864886f70d010101"),  # rsaEncryption
    bytes.fromhex("06082a8648ce3d030107"),  # P-256
    bytes.fromhex("06052b81040022"),  # P-384
)
_CERTIFICATE = re.compile(rb"BEGIN [A-Z0-9 ]*CERTIFICATE-----(.*?)-----END", re.DOTALL)


@dataclass(frozen=True)
class Tls:
    authority: bytes  # these three are in PEM
    certificate: bytes | None
    key: bytes | None = field(repr=False)
    peer_name: str = ""  # what a task's certificate must name, in place of the host that is dialled
    is_mutual: bool = True


@dataclass(frozen=True)
class Credentials:
    token: str = field(default="", repr=False)
    tls: Tls | None = None

    @property
    def are_required(self) -> bool:
        """Whether a task that has these admits only callers who have them too."""
        return bool(self.token) or (self.tls is not None and self.tls.is_mutual)

    @property
    def are_personal(self) -> bool:
        return self.token.startswith(_PERSONAL)

    @classmethod
    def from_environment(cls, env: Mapping[str, str] = os.environ) -> Credentials:
        return cls(_token(env), _tls(env))


def new_personal_token() -> str:
    """A token for one user's own tasks, which is never shown to another user's port on loopback."""
    return _PERSONAL + secrets.token_urlsafe(32)


def compose_token_file(home: Path, port: int) -> Path:
    """Where Compose leaves the token of the master that it publishes at 127.0.0.1:`port`."""
    return home / ".tfmini" / f"compose-{port}.token"


def _token(env: Mapping[str, str]) -> str:
    given, stored = env.get("TFMINI_TOKEN"), _read(env, "TFMINI_TOKEN_FILE")
    if not given and stored is None:
        return ""
    from_file = None
    if stored is not None:  # PowerShell writes UTF-16, and Notepad may write a byte order mark
        from_file = stored.decode(json.detect_encoding(stored), "replace").strip()
    token = given.strip() if given else from_file or ""
    if from_file not in (None, token):
        raise InvalidArgumentError.of(
            "TFMINI_TOKEN and TFMINI_TOKEN_FILE give different tokens", "unset one of them"
        )
    if not _TOKEN.fullmatch(token):  # an empty file must not leave a task open
        raise InvalidArgumentError.of(
            f"the token in {'TFMINI_TOKEN' if given else 'TFMINI_TOKEN_FILE'} must be one line of "
            "1 to 1024 printable ASCII characters",
            "make one with `openssl rand -hex 32`",
        )
    return token


def _tls(env: Mapping[str, str]) -> Tls | None:
    authority = _read_pem(env, "TFMINI_TLS_CA", b"CERTIFICATE")
    certificate = _read_pem(env, "TFMINI_TLS_CERT", b"CERTIFICATE")
    key = _read_pem(env, "TFMINI_TLS_KEY", b"PRIVATE KEY")
    name, mutual = env.get("TFMINI_TLS_NAME", "").strip(), settings.switch("TFMINI_TLS_MUTUAL", env)
    if authority is None and not (certificate or key or name or mutual):
        return None
    if authority is None or (certificate is None) != (key is None):
        raise InvalidArgumentError.of(
            "TLS needs TFMINI_TLS_CA, and both or neither of TFMINI_TLS_CERT and TFMINI_TLS_KEY",
            "set them as `tfmini certs` prints them",
        )
    _check_usable(env)
    if certificate is not None:
        _check_key_kind(certificate, env["TFMINI_TLS_CERT"])
    return Tls(authority, certificate, key, name, mutual is not False)


def _check_usable(env: Mapping[str, str]) -> None:
    """Loads the files with `ssl`, which says what is wrong. gRPC would only fail to connect."""
    import ssl

    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        context.load_verify_locations(env["TFMINI_TLS_CA"])
        if env.get("TFMINI_TLS_CERT"):
            context.load_cert_chain(env["TFMINI_TLS_CERT"], env["TFMINI_TLS_KEY"], password="")
    except ssl.SSLError as error:
        raise InvalidArgumentError.of(
            f"the files of TFMINI_TLS_CA, TFMINI_TLS_CERT and TFMINI_TLS_KEY are unusable: {error}",
            "give undamaged certificates, and the certificate's own key without a password",
        ) from None


def _check_key_kind(chain: bytes, path: str) -> None:
    """gRPC would take an Ed25519 or P-521 key, and then drop every handshake without a word."""
    certificate = base64.b64decode(_CERTIFICATE.findall(chain)[0])
    if not any(kind in certificate for kind in _USABLE_KEYS):
        raise InvalidArgumentError.of(
            f"the certificate '{path}', which TFMINI_TLS_CERT names, is for a kind of key that "
            "gRPC cannot use, such as Ed25519, Ed448 or P-521",
            "have one made for an RSA, P-256 or P-384 key, or use `tfmini certs`",
        )


def _read_pem(env: Mapping[str, str], setting: str, kind: bytes) -> bytes | None:
    data = _read(env, setting)
    if data is not None and kind + b"-----" not in data:
        raise InvalidArgumentError.of(
            f"'{env[setting]}', which {setting} names, holds no {kind.decode().lower()} in PEM",
            "name a file such as `tfmini certs` writes",
        )
    return data


def _read(env: Mapping[str, str], setting: str) -> bytes | None:
    if not env.get(setting):
        return None
    try:
        return Path(env[setting]).read_bytes()
    except OSError as error:
        # The value stays out of the message: it may be the secret itself, in the wrong variable.
        raise InvalidArgumentError.of(
            f"cannot read the file that {setting} names: {error.strerror}", "check the path"
        ) from None
