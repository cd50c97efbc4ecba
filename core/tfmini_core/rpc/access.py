"""Who gets in: the token on each call, and where a task may listen without one."""

from __future__ import annotations

import hmac
import ipaddress
from collections.abc import Callable, Iterable
from typing import Any

import grpc

from tfmini_core import settings
from tfmini_core.addresses import Address
from tfmini_core.credentials import Credentials
from tfmini_core.errors import FailedPreconditionError

HEALTH_CHECK = "/grpc.health.v1.Health/Check"

_HEADER = "authorization"
_FIX = "To fix this, set TFMINI_TOKEN or TFMINI_TOKEN_FILE to the cluster's token."


def token_metadata(credentials: Credentials) -> tuple[tuple[str, str], ...]:
    return ((_HEADER, f"Bearer {credentials.token}"),) if credentials.token else ()


class TokenGate(grpc.ServerInterceptor):
    """Turns a call away on its headers alone, so a stranger's message is never read."""

    def __init__(self, credentials: Credentials) -> None:
        self._expected = token_metadata(credentials)[0][1].encode()

    def intercept_service(
        self, continuation: Callable[[Any], Any], handler_call_details: grpc.HandlerCallDetails
    ) -> Any:
        given = dict(handler_call_details.invocation_metadata or ()).get(_HEADER, "")
        is_right = hmac.compare_digest(str(given).encode(errors="replace"), self._expected)
        if is_right or handler_call_details.method == HEALTH_CHECK:
            return continuation(handler_call_details)
        cause = "the token is not this task's" if given else "this task needs a token"

        def refuse(_: object, context: grpc.ServicerContext) -> Any:
            context.abort(grpc.StatusCode.UNAUTHENTICATED, f"{cause}. {_FIX}")

        return grpc.stream_stream_rpc_method_handler(refuse)


def check_may_listen(address: Address, ips: Iterable[str], credentials: Credentials) -> None:
    """`ips` are all that the address resolves to."""
    if credentials.are_required or all(map(_is_loopback, ips)):
        return
    if not settings.switch("TFMINI_INSECURE"):
        raise FailedPreconditionError.of(
            f"will not listen on {address} without credentials, since anyone who reaches it could "
            "run graphs on this machine",
            "give every task and client the same TFMINI_TOKEN, or use mutual TLS (`tfmini certs`); "
            "on a network where you trust everyone, set TFMINI_INSECURE=1",
        )


def _is_loopback(text: str) -> bool:
    ip = ipaddress.ip_address(text)
    return (getattr(ip, "ipv4_mapped", None) or ip).is_loopback
