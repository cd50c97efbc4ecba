"""The only place where a gRPC channel or server is made, and where its options are chosen."""

from __future__ import annotations

import errno
import os
import re
import socket
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, Self, cast

# gRPC's core reads this as it loads. Without it, each lost peer prints a page of its own.
os.environ.setdefault("GRPC_VERBOSITY", "NONE")

import grpc

from tfmini_core import limits, threads
from tfmini_core.addresses import Address
from tfmini_core.credentials import Credentials, Tls
from tfmini_core.errors import (
    FailedPreconditionError,
    OpError,
    UnavailableError,
    UnknownError,
    exception_type_from_error_code,
)
from tfmini_core.rpc import access
from tfmini_core.rpc.tls_faults import tls_fault

# gRPC's own threads send and answer pings, so a task that is only busy is never taken for dead.
# One that is frozen or cut off is noticed within the sum of these two.
PING_INTERVAL_MS = 2000
PING_TIMEOUT_MS = 5000

_COMMON = {
    "grpc.max_receive_message_length": -1,
    "grpc.max_send_message_length": -1,
    "grpc.keepalive_time_ms": PING_INTERVAL_MS,
    "grpc.keepalive_timeout_ms": PING_TIMEOUT_MS,
    "grpc.http2.ping_timeout_ms": PING_TIMEOUT_MS,
    "grpc.http2.max_pings_without_data": 0,
}
_CHANNEL = {
    "grpc.enable_http_proxy": 0,
    "grpc.enable_retries": 0,  # a call that is sent twice may be applied twice
    "grpc.use_local_subchannel_pool": 1,  # or a new channel inherits an old one's back-off
    "grpc.min_reconnect_backoff_ms": PING_TIMEOUT_MS,  # this is also the limit on connecting
}
_SERVER = {
    "grpc.so_reuseport": 0,
    "grpc.http2.max_ping_strikes": 0,
    "grpc.http2.min_ping_interval_without_data_ms": 100,
}


class Channel:
    """A way to one address. Its calls carry the credentials, by default this process's."""

    def __init__(self, address: Address, credentials: Credentials | None = None) -> None:
        self._address = address
        self._credentials = credentials or Credentials.from_environment()
        self._metadata = access.token_metadata(self._credentials)
        # With the scheme spelled out, a host called `unix` is still only a host.
        target = f"dns:///{address}"
        options: list[tuple[str, int | str]] = [*(_COMMON | _CHANNEL).items()]
        if (tls := self._credentials.tls) is None:
            self._channel = grpc.insecure_channel(target, options)
            return
        if tls.peer_name:
            options.append(("grpc.ssl_target_name_override", tls.peer_name))
        secured = grpc.ssl_channel_credentials(tls.authority, tls.key, tls.certificate)
        self._channel = grpc.secure_channel(target, secured, options)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def call(self, path: str, request: bytes, timeout: float | None = None) -> bytes:
        """One unary call, whose failure is an OpError."""
        try:
            return bytes(self.start(path, request, timeout).result())
        except grpc.RpcError as error:
            raise self.explain(error) from None

    def start(self, path: str, request: bytes, timeout: float | None = None) -> Any:
        method: Any = self._channel.unary_unary(path)
        return method.future(request, timeout=timeout, metadata=self._metadata)

    def stream(self, path: str, requests: Iterator[bytes]) -> Any:
        method: Any = self._channel.stream_stream(path)
        return method(requests, metadata=self._metadata)

    def explain(self, error: grpc.RpcError) -> OpError:
        """`error_from_grpc`, which also looks into why a connection was not made."""
        if isinstance(error, grpc.Call) and error.code() is grpc.StatusCode.UNAVAILABLE:
            fault = tls_fault(error.details() or "", self._address, self._credentials)
            return fault or error_from_grpc(error)
        return error_from_grpc(error)

    def close(self) -> None:
        self._channel.close()


def bind_server(address: Address, credentials: Credentials) -> tuple[grpc.Server, Address]:
    """A server that has its port but is not started, and its address with port 0 filled in."""
    _check_bindable(address, credentials)
    secured = None if credentials.tls is None else _server_tls(credentials.tls)
    # A blocked handler keeps its thread, so a pool with a limit could starve the call that would
    # unblock it.
    pool = cast(ThreadPoolExecutor, threads.ElasticExecutor())
    gates: list[grpc.ServerInterceptor] = (
        [access.TokenGate(credentials)] if credentials.token else []
    )
    # A link's packets must fit, however low the limit is.
    largest = min(max(limits.MESSAGE_BYTES.value, 2 << 20), 2**31 - 1)
    options = _COMMON | _SERVER | {"grpc.max_receive_message_length": largest}
    server = grpc.server(pool, interceptors=gates, options=[*options.items()])
    try:
        if secured is None:
            port = server.add_insecure_port(str(address))
        else:
            port = server.add_secure_port(str(address), secured)
    except RuntimeError as error:
        raise UnknownError.of(f"cannot listen on {address}: {error}") from None
    return server, address._replace(port=port)


def _server_tls(tls: Tls) -> grpc.ServerCredentials:
    if tls.key is None or tls.certificate is None:
        raise FailedPreconditionError.of(
            "TFMINI_TLS_CA is set, but this task has no certificate to serve with",
            "set TFMINI_TLS_CERT and TFMINI_TLS_KEY",
        )
    authority = tls.authority if tls.is_mutual else None
    return grpc.ssl_server_credentials([(tls.key, tls.certificate)], authority, tls.is_mutual)


def _check_bindable(address: Address, credentials: Credentials) -> None:
    """Says why binding will fail, which gRPC does not.

    gRPC is also content with any one of a name's addresses, and so would share `localhost:2222`
    with another server by taking its IPv6 half.
    """
    try:
        found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
    except OSError as error:
        raise _cannot_listen(address, error) from None
    access.check_may_listen(address, [str(where[0]) for *_, where in found], credentials)
    failures = []
    for family, _, _, _, where in found:
        try:
            socket.create_server(where, family=family).close()
        except OSError as error:
            failures.append(error)
    for failure in failures:
        if failure.errno == errno.EADDRINUSE or len(failures) == len(found):
            raise _cannot_listen(address, failure)


def _cannot_listen(address: Address, error: OSError) -> OpError:
    if error.errno == errno.EADDRINUSE:
        cause, fix = "the address is already in use", "stop what listens there, or use another port"
    else:
        cause, fix = str(error.strerror), "give this task an address of this machine"
    return UnknownError.of(f"cannot listen on {address}: {cause}", fix)


def error_from_grpc(error: grpc.RpcError) -> OpError:
    if not isinstance(error, grpc.Call):  # all that a server learns of a broken stream
        return UnavailableError.of("it has died, frozen or been cut off")
    # For a failure to connect, gRPC's text is a chain of contexts that ends with the cause.
    cause = re.sub(r"^failed to connect to all .*: ", "", error.details() or "")
    return exception_type_from_error_code(error.code().value[0]).of(cause)


def status_code(error: OpError) -> grpc.StatusCode:
    return next(code for code in grpc.StatusCode if code.value[0] == error.code)
