"""Lists the devices that a local session has, under the names that `tf.device` takes."""

from tfmini.framework.graph import Graph
from tfmini.sessions.session import DeviceAttributes, Session
from tfmini_core.proto.config_pb2 import ConfigProto

__all__ = ["list_local_devices"]


def list_local_devices(session_config: ConfigProto | None = None) -> list[DeviceAttributes]:
    """The devices of this process."""
    with Session(graph=Graph(), config=session_config) as session:
        devices = session.list_devices()
    return [each._replace(name=each.name[each.name.index("/device:") :]) for each in devices]
