"""What this process has set up that changes the meaning of a session's target."""

from tfmini_core.cluster.gpus import GpuOptions
from tfmini_core.services.interfaces import MasterService

# The masters of this process's own servers, by target. Sessions call them without gRPC.
IN_PROCESS: dict[str, MasterService] = {}
# The GPUs of sessions with an empty target, which `tf.config.set_visible_devices` chooses.
visible_gpus = GpuOptions()
