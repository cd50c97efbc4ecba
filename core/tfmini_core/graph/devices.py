"""Device names such as `/job:ps/replica:0/task:1/device:CPU:0`, whole or partial."""

from __future__ import annotations

import functools
import re
from typing import NamedTuple

LOCAL_TASK = "/job:localhost/replica:0/task:0"

_PART = re.compile(
    r"job:(?P<job>[A-Za-z][\w-]*|\*)|replica:(?P<replica>\d+|\*)|task:(?P<task>\d+|\*)"
    r"|(?:device:(?P<type>[A-Za-z]\w*|\*)|(?P<short>(?i:cpu|gpu)))(?::(?P<index>\d+|\*))?"
)


class Device(NamedTuple):
    """A parsed device name. None stands for a field that is left open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    device_type: str | None = None
    device_index: int | None = None

    def __str__(self) -> str:
        if self.device_type is None:
            return self.task_name
        index = "*" if self.device_index is None else self.device_index
        return f"{self.task_name}/device:{self.device_type}:{index}"

    @property
    def task_name(self) -> str:
        fields = zip(("job", "replica", "task"), self)
        return "".join(f"/{field}:{value}" for field, value in fields if value is not None)

    def overridden_by(self, inner: Device) -> Device:
        return Device._make(mine if theirs is None else theirs for mine, theirs in zip(self, inner))

    def agrees_with(self, other: Device) -> bool:
        """Whether some device could answer to both names."""
        return all(a is None or b is None or a == b for a, b in zip(self, other))


@functools.lru_cache(maxsize=4096)
def parse_device(name: str) -> Device:
    device = Device()
    for part in filter(None, name.split("/")):
        match = _PART.fullmatch(part)
        if match is None:
            raise ValueError(
                f"cannot read {part!r} in the device name {name!r}; "
                "write it like /job:worker/task:0/device:CPU:0"
            )
        found = {key: text for key, text in match.groupdict().items() if text not in (None, "*")}
        numbers = {key: int(found[key]) for key in ("replica", "task", "index") if key in found}
        device_type = found.get("type", found.get("short"))
        device = device.overridden_by(
            Device(
                found.get("job"),
                numbers.get("replica"),
                numbers.get("task"),
                device_type and device_type.upper(),
                numbers.get("index"),
            )
        )
    return device


@functools.lru_cache(maxsize=4096)
def task_of(device: str) -> str:
    return parse_device(device).task_name


@functools.lru_cache(maxsize=4096)
def is_gpu(device: str) -> bool:
    return parse_device(device).device_type == "GPU"


def site_of(device: str) -> str:
    """The memory that a placed node works in: its GPU's, or its task's, which all CPUs share."""
    return device if is_gpu(device) else task_of(device)


def cpu_beside(device: str) -> str:
    return f"{task_of(device)}/device:CPU:0"


def gpu_beside(device: str, index: int = 0) -> str:
    return f"{task_of(device)}/device:GPU:{index}"


def short_task_name(device: str) -> str:
    """As in "worker 0", for tables and pictures. Empty for a device that names no job."""
    parsed = parse_device(device)
    return " ".join(str(field) for field in (parsed.job, parsed.task) if field is not None)


def short_site_name(device: str) -> str:
    """As in "worker 0" for a CPU, and "worker 0 GPU:1"."""
    task = short_task_name(device)
    return f"{task} GPU:{parse_device(device).device_index}".lstrip() if is_gpu(device) else task


def task_name(job: str, index: int) -> str:
    return Device(job, 0, index).task_name
