"""Carries secrets to one receiver over connections that anyone may overhear, as Ray's are.

This is a sealed box: X25519 with a key that is used once, HKDF, and then ChaCha20-Poly1305.
"""

from __future__ import annotations

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

_KEY_BYTES = 32
_NONCE = bytes(12)  # no key seals twice


class Receiver:
    def __init__(self) -> None:
        self._key = X25519PrivateKey.generate()
        self.public_key = self._key.public_key().public_bytes_raw()

    def open(self, sealed: bytes) -> bytes:
        sender, body = sealed[:_KEY_BYTES], sealed[_KEY_BYTES:]
        return _cipher(self._key, sender).decrypt(_NONCE, body, None)


def seal(secret: bytes, public_key: bytes) -> bytes:
    key = X25519PrivateKey.generate()
    body = _cipher(key, public_key).encrypt(_NONCE, secret, None)
    return key.public_key().public_bytes_raw() + body


def _cipher(own: X25519PrivateKey, other: bytes) -> ChaCha20Poly1305:
    shared = own.exchange(X25519PublicKey.from_public_bytes(other))
    return ChaCha20Poly1305(HKDF(SHA256(), _KEY_BYTES, None, b"tfmini launch").derive(shared))
