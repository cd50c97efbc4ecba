"""Asks a task what it holds and what it is doing."""

from __future__ import annotations

from typing import Any

import grpc

from tfmini_core.addresses import Address
from tfmini_core.proto import status_pb2 as pb
from tfmini_core.rpc.endpoints import error_from_grpc, open_channel
from tfmini_core.rpc.messages import service_path

SERVICE = pb.DESCRIPTOR.services_by_name["StatusService"]


def describe_task(address: Address, timeout: float) -> pb.TaskDescription:
    return _ask(address, pb.DescribeRequest(), timeout)[0]


def describe_cluster(address: Address, timeout: float) -> list[pb.TaskDescription]:
    """Every task in the spec of the one at `address`, which gives each `timeout` to answer."""
    request = pb.DescribeRequest(whole_cluster=True, peer_timeout_seconds=timeout)
    return _ask(address, request, 2 * timeout)


def _ask(address: Address, request: pb.DescribeRequest, timeout: float) -> list[pb.TaskDescription]:
    # Not on a link, so that watching a task does not add to the traffic that it reports.
    with open_channel(address) as channel:
        method: Any = channel.unary_unary(f"/{service_path(SERVICE)}/Describe")
        try:
            reply = method(request.SerializeToString(), timeout=timeout)
        except grpc.RpcError as failure:
            error = error_from_grpc(failure)
            late = error.code == grpc.StatusCode.DEADLINE_EXCEEDED.value[0]
            cause = f"no answer in {timeout:g} s" if late else error.message
            raise type(error).of(f"cannot reach {address}: {cause}") from None
    return list(pb.DescribeResponse.FromString(reply).tasks)
