"""Finds this process's GPUs, or the reason why it has none.

JAX takes seconds to import and complains when a card is missing, so it is asked last: only once its
CUDA plugin is installed, no setting hides the cards, and the driver itself has counted some.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import itertools
import os
import pkgutil
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from tfmini_core import forks
from tfmini_core.cluster.gpus import GpuInfo, TaskGpus
from tfmini_core.errors import FailedPreconditionError, InvalidArgumentError
from tfmini_core.graph.devices import parse_device, task_of
from tfmini_core.services.interfaces import SessionOptions
from tfmini_core.system import settings
from tfmini_core.system.settings import GpuSettings

SIMULATED_COUNT = 2
SIMULATED_CAPACITY = 8 << 30

_USABLE_SHARE = 0.95  # of a card; the rest is for CUDA's own context and libraries
_CUDA_ERROR_NO_DEVICE = 100
_INSTALL = 'run pip install ".[gpu]" in tfmini\'s folder'
_SPAWN = "fork before the first session, or use multiprocessing's 'spawn' method"


@dataclass(frozen=True, eq=False)
class Gpu:
    """There is one of these for each card, in a process."""

    device: Any  # the jax.Device
    capacity: int  # bytes that we may use
    description: str


class FoundGpus(NamedTuple):
    gpus: tuple[Gpu, ...] = ()
    why_none: str = ""
    fix: str = ""

    def described(self) -> TaskGpus:
        cards = tuple(GpuInfo(gpu.capacity, gpu.description) for gpu in self.gpus)
        return TaskGpus(cards, self.why_none, self.fix)


_lock = forks.guard(threading.RLock())
_opened: dict[Callable[[], FoundGpus], FoundGpus] = {}
_opener: int | None = None  # the process that started JAX or the driver


def gpu_named(device: str, options: SessionOptions) -> Gpu:
    """The card behind a placed name, for a session with these options."""
    found, task = find_gpus(options.gpu_settings or settings.gpu_settings()), task_of(device)
    numbers, index = options.gpus.chosen(len(found.gpus), task), parse_device(device).device_index
    if (index or 0) >= len(numbers):
        cause = found.why_none or f"the session sees {len(numbers)} of the task's GPUs"
        raise InvalidArgumentError.of(f"there is no {device}: {cause}", found.fix)
    return found.gpus[numbers[index or 0]]


def find_gpus(wanted: GpuSettings) -> FoundGpus:
    if wanted.is_off:
        return FoundGpus((), "TFMINI_GPU=0 turns GPUs off", "unset TFMINI_GPU")
    if not (wanted.is_simulated or has_cuda_plugin()):
        return FoundGpus((), "tfmini was installed without its gpu extra", _INSTALL)
    listed = None if wanted.visible_devices is None else _listed(wanted.visible_devices)
    if wanted.is_simulated:
        known = [str(number) for number in range(SIMULATED_COUNT)]
        listed = known if listed is None else [*itertools.takewhile(known.__contains__, listed)]
    if listed == []:
        return _hidden(wanted)
    if not wanted.is_simulated:
        found = _once(_open_cards)  # of which CUDA itself shows only those that are listed
        return _hidden(wanted) if found is _NO_CARD and listed else found
    found = _once(_open_simulated)
    return FoundGpus(tuple(found.gpus[int(each)] for each in listed or ())) if found.gpus else found


@functools.cache
def has_cuda_plugin() -> bool:
    """Whether the gpu extra is installed. It imports nothing."""
    spec = importlib.util.find_spec("jax_plugins")
    folders = list(spec.submodule_search_locations or ()) if spec else []
    return any("cuda" in module.name for module in pkgutil.iter_modules(folders))


def _listed(visible_devices: str) -> list[str]:
    """As CUDA reads the list: up to the first entry, such as -1, that can name no card."""
    entries = dict.fromkeys(entry.strip() for entry in visible_devices.split(","))
    return [*itertools.takewhile(lambda x: x.isdecimal() or x[:4] in ("GPU-", "MIG-"), entries)]


def _hidden(wanted: GpuSettings) -> FoundGpus:
    return FoundGpus(
        (),
        f"CUDA_VISIBLE_DEVICES is {wanted.visible_devices!r}, which leaves no card",
        "list there a card that the machine has, or unset it",
    )


def _once(open_gpus: Callable[[], FoundGpus]) -> FoundGpus:
    global _opener
    with _lock:
        # Neither JAX's threads nor CUDA's state survive a fork.
        if _opener not in (None, os.getpid()):
            return FoundGpus((), "the process was forked from one that had opened its GPUs", _SPAWN)
        if open_gpus not in _opened:
            _opened[open_gpus] = open_gpus()
        if _opened[open_gpus].gpus:
            _opener = os.getpid()
        return _opened[open_gpus]


_NO_CARD = FoundGpus((), "the NVIDIA driver finds no card", "check that nvidia-smi lists one")


def _open_cards() -> FoundGpus:
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return FoundGpus(
            (),
            "no NVIDIA driver is installed (libcuda.so.1 cannot be loaded)",
            "install the driver or, in a container, pass the card in with docker run --gpus all",
        )
    if (code := driver.cuInit(0)) == _CUDA_ERROR_NO_DEVICE:
        return _NO_CARD
    if code:
        cause = f"the NVIDIA driver does not start (CUDA error {code})"
        return FoundGpus((), cause, "check that nvidia-smi works, and reinstall the driver if not")
    try:
        with _memory_grows():
            import jax

            devices = jax.local_devices(backend="cuda")
    except (ImportError, RuntimeError, ValueError) as error:
        cause = f"JAX cannot use the card ({str(error).strip().rstrip('.')})"
        return FoundGpus((), cause, f"update the NVIDIA driver, or {_INSTALL} again")
    return FoundGpus(tuple(_card(device, driver) for device in devices))


def _card(device: Any, driver: ctypes.CDLL) -> Gpu:
    number = device.local_hardware_id
    capacity = (device.memory_stats() or {}).get("bytes_limit")
    if not capacity:  # the user has chosen an allocator that keeps no account
        handle, total = ctypes.c_int(), ctypes.c_size_t()
        driver.cuDeviceGet(ctypes.byref(handle), number)
        driver.cuDeviceTotalMem_v2(ctypes.byref(total), handle)
        capacity = int(total.value * _USABLE_SHARE)
    description = f"device: {number}, name: {device.device_kind}"
    if capability := getattr(device, "compute_capability", ""):
        description += f", compute capability: {capability}"
    return Gpu(device, capacity, description)


def _open_simulated() -> FoundGpus:
    """Raises where `_open_cards` gives a reason, since a test must not pass on the CPU instead."""
    with _memory_grows():  # JAX starts all its back ends at once, and a real card's too
        try:
            import jax
        except ImportError:
            cause = "TFMINI_GPU=simulate needs JAX, which is not installed"
            raise FailedPreconditionError.of(cause, "run pip install jax") from None
        flags = os.environ.get("XLA_FLAGS", "")
        if "JAX_NUM_CPU_DEVICES" not in os.environ and "host_platform_device_count" not in flags:
            with contextlib.suppress(RuntimeError):  # too late, which the count below shows
                set_option: Callable[[str, int], None] = jax.config.update
                set_option("jax_num_cpu_devices", SIMULATED_COUNT)
        devices = jax.local_devices(backend="cpu")
    if len(devices) < SIMULATED_COUNT:
        raise FailedPreconditionError.of(
            f"TFMINI_GPU=simulate needs {SIMULATED_COUNT} of XLA's CPU devices, but JAX has "
            f"started with {len(devices)}",
            f"set JAX_NUM_CPU_DEVICES={SIMULATED_COUNT}, or run a step before you use JAX yourself",
        )
    return FoundGpus(
        tuple(
            Gpu(device, SIMULATED_CAPACITY, f"device: {number}, name: simulated on XLA's CPU")
            for number, device in enumerate(devices[:SIMULATED_COUNT])
        )
    )


@contextlib.contextmanager
def _memory_grows() -> Iterator[None]:
    """JAX reads these as it starts. Left to itself, it takes 75% of every card at once."""
    ours = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
    if "XLA_CLIENT_MEM_FRACTION" not in os.environ:  # JAX refuses to have both spellings
        ours["XLA_PYTHON_CLIENT_MEM_FRACTION"] = str(_USABLE_SHARE)
    added = {name: value for name, value in ours.items() if name not in os.environ}
    os.environ.update(added)
    try:
        yield
    finally:
        for name in added:
            os.environ.pop(name, None)
