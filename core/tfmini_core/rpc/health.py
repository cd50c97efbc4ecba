"""Asks a task gRPC's standard health question, as Kubernetes and Compose do."""

from __future__ import annotations

import grpc
from grpc_health.v1 import health_pb2, health_pb2_grpc

from tfmini_core.addresses import Address
from tfmini_core.errors import UnavailableError
from tfmini_core.rpc.endpoints import error_from_grpc, open_channel


def check_health(address: Address, timeout: float) -> None:
    """Raises UnavailableError unless the task says within `timeout` seconds that it is serving."""
    with open_channel(address) as channel:
        try:
            stub = health_pb2_grpc.HealthStub(channel)
            status = stub.Check(health_pb2.HealthCheckRequest(), timeout=timeout).status
        except grpc.RpcError as error:
            cause = error_from_grpc(error).message
            raise UnavailableError.of(f"cannot reach {address}: {cause}") from None
    if status != health_pb2.HealthCheckResponse.SERVING:
        raise UnavailableError.of(f"the task at {address} is stopping")
