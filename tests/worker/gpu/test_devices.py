import os
import subprocess
import sys
from types import SimpleNamespace
from unittest import mock

import pytest

import tfmini as tf
from tfmini_core.cluster.gpus import GpuOptions
from tfmini_core.services.interfaces import SessionOptions
from tfmini_core.system import settings
from tfmini_worker.gpu import devices

GPU_0, GPU_1 = (f"/job:w/replica:0/task:0/device:GPU:{index}" for index in (0, 1))


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    for name in [*os.environ]:
        if name in ("TFMINI_GPU", "CUDA_VISIBLE_DEVICES") or name.startswith("XLA_"):
            monkeypatch.delenv(name)


@pytest.fixture
def machine(monkeypatch):
    """A machine with the extra, whose driver and JAX are stand-ins."""
    card = SimpleNamespace(
        local_hardware_id=0,
        device_kind="Card 9",
        compute_capability="8.6",
        memory_stats=lambda: {"bytes_limit": 1000},
    )
    parts = SimpleNamespace(driver=mock.Mock(), load=mock.Mock(), jax=mock.Mock(), seen={})
    parts.driver.cuInit.return_value, parts.load.return_value = 0, parts.driver
    parts.jax.local_devices.side_effect = lambda backend: parts.seen.update(os.environ) or [card]
    monkeypatch.setattr(devices, "has_cuda_plugin", lambda: True)
    monkeypatch.setattr(devices, "ctypes", SimpleNamespace(CDLL=parts.load))
    monkeypatch.setattr(devices, "_opened", {})
    monkeypatch.setattr(devices, "_opener", None)
    monkeypatch.setitem(sys.modules, "jax", parts.jax)
    return parts


def found():
    return devices.find_gpus(settings.gpu_settings())


def refusal():
    """Why an op cannot have /gpu:0, where one that asks for nothing runs."""
    with tf.device("/gpu:0"):
        wanted = tf.random_uniform([1], name="wanted")
    with tf.Session() as session:
        assert session.run(tf.random_uniform([], 2, 3)) >= 2
        with pytest.raises(tf.errors.InvalidArgumentError, match=r"test_devices.py:\d+") as caught:
            session.run(wanted)
    return caught.value.message


def run_python(program, **env):
    command, env = [sys.executable, "-c", program], {**os.environ, **env}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True)


@pytest.mark.parametrize(
    ("visible", "numbers"),
    [(None, [0, 1]), ("1", [1]), ("1, 0", [1, 0]), ("0,-1,1", [0]), ("", []), ("2", [])],
)
def test_simulated_gpus_are_hidden_as_cuda_hides_cards(monkeypatch, visible, numbers):
    monkeypatch.setenv("TFMINI_GPU", "simulate")
    both = found().gpus
    assert [gpu.capacity for gpu in both] == [8 << 30] * 2
    assert both[0].device != both[1].device
    if visible is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    assert found().gpus == tuple(both[number] for number in numbers)


def test_a_name_is_read_through_the_sessions_list(monkeypatch):
    monkeypatch.setenv("TFMINI_GPU", "simulate")
    second = devices.gpu_named(GPU_1, SessionOptions())
    options = SessionOptions(gpus=GpuOptions(visible=(1,)), gpu_settings=settings.gpu_settings())
    monkeypatch.setenv("TFMINI_GPU", "0")  # too late for a task that has started
    assert devices.gpu_named(GPU_0, options) is second
    with pytest.raises(tf.errors.InvalidArgumentError, match="sees 1 of"):
        devices.gpu_named(GPU_1, options)


def test_a_bad_setting_is_refused(monkeypatch):
    monkeypatch.setenv("TFMINI_GPU", "pretend")
    with pytest.raises(ValueError, match="TFMINI_GPU is 'pretend'; set it to 0 or simulate"):
        tf.Session()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(devices, "has_cuda_plugin", lambda: False)
    assert 'pip install ".[gpu]"' in refusal()
    assert not tf.test.is_built_with_cuda()


def test_a_missing_driver_is_named(machine):
    machine.load.side_effect = OSError
    assert "no NVIDIA driver is installed" in refusal()
    assert tf.test.is_built_with_cuda()
    machine.jax.local_devices.assert_not_called()


@pytest.mark.parametrize(("code", "cause"), [(100, "finds no card"), (803, "CUDA error 803")])
def test_a_missing_card_or_a_broken_driver_is_named(machine, code, cause):
    machine.driver.cuInit.return_value = code
    assert cause in refusal()
    machine.jax.local_devices.assert_not_called()


def test_a_card_that_jax_cannot_use_is_named(machine):
    machine.jax.local_devices.side_effect = RuntimeError("the driver is too old.")
    assert "(the driver is too old). To fix this, update the NVIDIA driver" in refusal()


@pytest.mark.parametrize(("name", "value"), [("CUDA_VISIBLE_DEVICES", "-1"), ("TFMINI_GPU", "0")])
def test_what_hides_the_card_is_named_and_the_driver_left_alone(machine, monkeypatch, name, value):
    monkeypatch.setenv(name, value)
    assert name in refusal()
    machine.load.assert_not_called()


def test_a_session_that_wants_no_gpu_opens_none(machine):
    with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session:
        session.run(tf.random_uniform([1]))
        assert len(session.list_devices()) == 1
    machine.load.assert_not_called()


def test_a_card_is_described_and_its_memory_left_to_grow(machine):
    assert found().described().cards == (
        (1000, "device: 0, name: Card 9, compute capability: 8.6"),
    )
    assert machine.seen["XLA_PYTHON_CLIENT_PREALLOCATE"] == "false"
    assert machine.seen["XLA_PYTHON_CLIENT_MEM_FRACTION"] == "0.95"
    assert "XLA_PYTHON_CLIENT_PREALLOCATE" not in os.environ
    assert tf.test.is_gpu_available(cuda_only=True, min_cuda_compute_capability=(8, 6))
    assert not tf.test.is_gpu_available(min_cuda_compute_capability=(9, 0))


def test_the_users_own_xla_settings_hold(machine, monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "true")
    monkeypatch.setenv("XLA_CLIENT_MEM_FRACTION", "0.3")
    found()
    assert machine.seen["XLA_PYTHON_CLIENT_PREALLOCATE"] == "true"
    assert "XLA_PYTHON_CLIENT_MEM_FRACTION" not in machine.seen


def test_jax_is_not_imported_without_a_plugin_or_with_no_card_left(tmp_path):
    program = """
import os, sys, tfmini as tf
from tfmini_worker.gpu.devices import has_cuda_plugin
def use():
    tf.Session().run(tf.random_uniform([1]))
    print(tf.test.is_gpu_available(), "jax" in sys.modules)
if not has_cuda_plugin():
    use()
sys.path.insert(0, os.environ["PLUGINS"])
has_cuda_plugin.cache_clear()
os.environ["CUDA_VISIBLE_DEVICES"] = ""
use()
assert tf.test.is_built_with_cuda()
"""
    (tmp_path / "jax_plugins" / "xla_cuda12").mkdir(parents=True)
    (tmp_path / "jax_plugins" / "xla_cuda12" / "__init__.py").touch()
    done = run_python(program, PLUGINS=str(tmp_path))
    assert (set(done.stdout.splitlines()), done.stderr) == ({"False False"}, "")


def test_a_child_forked_after_the_gpus_were_opened_runs_on_the_cpu():
    program = """
import os, tfmini as tf
assert tf.test.is_gpu_available()
if not os.fork():
    session = tf.Session()
    print(session.run(tf.random_uniform([], 2, 3, tf.int32)))
    try:
        with tf.device("/gpu:0"):
            session.run(tf.random_uniform([]))
    except tf.errors.InvalidArgumentError as error:
        print(error, flush=True)
    os._exit(0)
os.wait()
"""
    value, error = run_python(program, TFMINI_GPU="simulate").stdout.splitlines()
    assert value == "2"
    assert "'spawn'" in error
