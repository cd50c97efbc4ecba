"""DeviceSpec: the user's editable form of a device name."""

from __future__ import annotations

from typing import Any

from tfmini_core.graph.devices import Device, parse_device

__all__ = ["DeviceSpec"]


class DeviceSpec:
    """The fields of a device name, any of which may be None."""

    def __init__(
        self,
        job: str | None = None,
        replica: int | None = None,
        task: int | None = None,
        device_type: str | None = None,
        device_index: int | None = None,
    ) -> None:
        self.job = job
        self.replica = replica
        self.task = task
        self.device_type = device_type and device_type.upper()
        self.device_index = device_index

    @classmethod
    def from_string(cls, spec: str) -> DeviceSpec:
        return cls(*parse_device(spec))

    def to_string(self) -> str:
        return str(self._device())

    def parse_from_string(self, spec: str) -> DeviceSpec:
        vars(self).update(parse_device(spec)._asdict())
        return self

    def make_merged_spec(self, dev: DeviceSpec) -> DeviceSpec:
        """A new spec, in which the fields that `dev` sets replace ours."""
        return DeviceSpec(*self._device().overridden_by(dev._device()))

    def merge_from(self, dev: DeviceSpec) -> None:
        vars(self).update(vars(self.make_merged_spec(dev)))

    def replace(self, **fields: Any) -> DeviceSpec:
        return DeviceSpec(**(vars(self) | fields))

    def _device(self) -> Device:
        return Device(self.job, self.replica, self.task, self.device_type, self.device_index)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, DeviceSpec) and self._device() == other._device()

    def __hash__(self) -> int:
        return hash(self._device())

    def __repr__(self) -> str:
        return f"DeviceSpec.from_string({self.to_string()!r})"
