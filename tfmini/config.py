"""`tf.config`: what scripts ask about the hardware before they start."""

import sys
from typing import NamedTuple

__all__ = ["PhysicalDevice", "experimental", "list_physical_devices"]

experimental = sys.modules[__name__]  # where TensorFlow 1.x kept these


class PhysicalDevice(NamedTuple):
    name: str
    device_type: str


def list_physical_devices(device_type: str | None = None) -> list[PhysicalDevice]:
    """The CPU, which is the one kind of device that tfmini has kernels for."""
    return [PhysicalDevice("/physical_device:CPU:0", "CPU")] if device_type in (None, "CPU") else []
