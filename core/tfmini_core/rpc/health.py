"""Asks a task gRPC's standard health question, as Kubernetes and Compose do."""

from __future__ import annotations

from grpc_health.v1 import health_pb2

from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.credentials import Credentials
from tfmini_core.errors import OpError, UnauthenticatedError, UnavailableError
from tfmini_core.rpc.access import HEALTH_CHECK
from tfmini_core.rpc.endpoints import Channel


def check_health(address: Address, timeout: float) -> None:
    """Raises UnavailableError unless the task says within `timeout` seconds that it is serving."""
    # The question needs no token, so none goes to what may be another program's port.
    with Channel(address, Credentials(tls=Credentials.from_environment().tls)) as channel:
        try:
            reply = channel.call(HEALTH_CHECK, b"", timeout)
        except OpError as error:
            kind = type(error) if isinstance(error, UnauthenticatedError) else UnavailableError
            raise kind.of(f"cannot reach {address}: {error.message}") from None
    response = health_pb2.HealthCheckResponse
    if response.FromString(reply).status != response.SERVING:
        raise UnavailableError.of(f"the task at {address} is stopping")
