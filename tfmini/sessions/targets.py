"""Finds the master that a session's target names."""

from dataclasses import dataclass, field

from tfmini_core.cluster.addresses import SCHEME, Address
from tfmini_core.cluster.gpus import GpuOptions
from tfmini_core.errors import InvalidArgumentError, NotFoundError
from tfmini_core.services.interfaces import MasterService

# Masters in this process, by target. A session calls one of these directly.
IN_PROCESS: dict[str, MasterService] = {}


@dataclass
class _LocalDefaults:
    """What `tf.config` has set for the sessions that name no target."""

    gpus: GpuOptions = field(default_factory=GpuOptions)


LOCAL_DEFAULTS = _LocalDefaults()


def connect(target: str) -> MasterService:
    if target in IN_PROCESS:
        return IN_PROCESS[target]
    if not target:
        from tfmini.sessions import assembly

        return assembly.in_process_master(gpus=LOCAL_DEFAULTS.gpus)
    if not target.strip().startswith(SCHEME):
        raise NotFoundError.of(f"cannot read the target {target!r}", "write it as grpc://host:port")
    try:
        address = Address.parse(target)
    except ValueError as error:
        raise InvalidArgumentError.of(f"the target {error}") from None
    if address.target in IN_PROCESS:
        return IN_PROCESS[address.target]
    from tfmini_core.rpc.master_stub import RemoteMaster

    return RemoteMaster(address)
