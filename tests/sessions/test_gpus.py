"""What a program learns of the GPUs, and how its options choose among them."""

import json
import logging
import unittest

import numpy as np
import pytest

import tfmini as tf
from tests.support.runtime import ran_on_gpu, traced
from tfmini.sessions import targets
from tfmini.sessions.device_lib import list_local_devices
from tfmini.sessions.timeline import Timeline
from tfmini_core.cluster.gpus import GpuOptions
from tfmini_core.graph.devices import LOCAL_TASK

GPU_0, GPU_1 = (f"{LOCAL_TASK}/device:GPU:{index}" for index in (0, 1))


@pytest.fixture(autouse=True)
def simulated(monkeypatch):
    monkeypatch.setenv("TFMINI_GPU", "simulate")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(targets, "visible_gpus", GpuOptions())


def gpus(**config):
    found = list_local_devices(tf.ConfigProto(**config))
    return [(x.name, x.physical_device_desc[:9], x.memory_limit) for x in found[1:]]


def towers():
    """The mean gradient of two towers, applied to a variable on the CPU."""
    x = tf.placeholder(tf.float32, [4, 2], "x")
    with tf.device("/cpu:0"):
        weights = tf.Variable([[1.0], [2.0]], name="weights")
    gradients = []
    for index in (0, 1):
        with tf.device(f"/gpu:{index}"):
            y = tf.matmul(x[2 * index : 2 * index + 2], weights, name=f"tower_{index}")
            gradients += tf.gradients(tf.nn.l2_loss(y), weights)
    data = np.arange(8, dtype=np.float32).reshape(4, 2)
    expected = [[1], [2]] - data.T @ data @ [[1], [2]] / 2
    return weights, weights.assign_sub(tf.add_n(gradients) / 2), {x: data}, expected


def test_the_options_choose_and_renumber_the_gpus():
    whole = 8 << 30
    assert gpus() == [("/device:GPU:0", "device: 0", whole), ("/device:GPU:1", "device: 1", whole)]
    assert gpus(device_count={"GPU": 1}) == gpus()[:1]
    assert gpus(device_count={"GPU": 0}) == []
    options = tf.GPUOptions(visible_device_list="1", per_process_gpu_memory_fraction=0.25)
    assert gpus(gpu_options=options) == [("/device:GPU:0", "device: 1", whole // 4)]
    assert [x.device_type for x in tf.Session().list_devices()] == ["CPU", "GPU", "GPU"]


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"device_count": {"GPU": -1}}, "0 or more"),
        ({"gpu_options": {"per_process_gpu_memory_fraction": 1.5}}, "from 0 to 1"),
        ({"gpu_options": {"per_process_gpu_memory_fraction": np.nan}}, "from 0 to 1"),
        ({"gpu_options": {"visible_device_list": "0,0"}}, "different numbers"),
        ({"gpu_options": {"visible_device_list": "first"}}, "different numbers"),
        ({"gpu_options": {"visible_device_list": "2"}}, "names GPU 2, but .* has 2"),
        ({"gpu_options": {"experimental": {"virtual_devices": [{}]}}}, "virtual_devices is not"),
    ],
)
def test_a_bad_option_is_refused(config, message):
    with pytest.raises(tf.errors.OpError, match=message):
        gpus(**config)


def test_scripts_can_ask_whether_there_is_a_gpu(monkeypatch):
    assert tf.test.is_gpu_available() and tf.test.is_built_with_cuda()
    assert tf.test.gpu_device_name() == "/device:GPU:0"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert (tf.test.is_gpu_available(), tf.test.gpu_device_name()) == (False, "")


def test_tf_config_chooses_the_gpus_of_later_sessions():
    config = tf.config.experimental
    first, second = config.list_physical_devices("GPU")
    config.set_memory_growth(first, True)
    with pytest.raises(ValueError, match="is not a GPU"):
        config.set_memory_growth(config.list_physical_devices("CPU")[0], True)
    config.set_visible_devices(second, "GPU")
    assert config.get_visible_devices("GPU") == [second]
    assert [x.name for x in config.list_logical_devices()] == ["/device:CPU:0", "/device:GPU:0"]
    assert [card for _, card, _ in gpus()] == ["device: 1"]
    config.set_visible_devices([], "GPU")
    assert (gpus(), len(config.list_physical_devices())) == ([], 3)


def test_a_test_case_can_force_or_shun_the_gpu(monkeypatch):
    seen = []

    class Case(tf.test.TestCase):
        def run_with(self, opened):
            with opened as session:
                y, arguments = tf.random_uniform([1]), traced()
                session.run(y, **arguments)
                seen.append(y.op.name in ran_on_gpu(arguments["run_metadata"]))

        def test_it(self):
            self.run_with(self.session(use_gpu=False))
            self.run_with(self.cached_session(use_gpu=False))
            self.run_with(self.cached_session(force_gpu=True))
            monkeypatch.setenv("TFMINI_GPU", "0")
            with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "has no GPU"):
                self.run_with(self.session(force_gpu=True))

    result = unittest.TestResult()
    Case("test_it").run(result)
    assert (result.errors, result.failures, seen) == ([], [], [False, False, True])


def test_towers_run_and_are_shown_by_device(caplog):
    weights, update, feeds, expected = towers()
    arguments = traced()
    arguments["options"].output_partition_graphs = True
    config = tf.ConfigProto(log_device_placement=True)
    with caplog.at_level(logging.WARNING, "tfmini"), tf.Session(config=config) as session:
        session.run(weights.initializer)
        np.testing.assert_allclose(session.run(update, feeds, **arguments), expected)
    assert f"tower_1: (MatMul): {GPU_1}" in caplog.text
    metadata = arguments["run_metadata"]
    devices = [f"{LOCAL_TASK}/device:CPU:0", GPU_0, GPU_1]
    assert [{node.device for node in part.node} for part in metadata.partition_graphs] == [
        {device} for device in devices
    ]
    events = json.loads(Timeline(metadata.step_stats).generate_chrome_trace_format())
    lanes = [event["args"]["name"] for event in events["traceEvents"] if event["ph"] == "M"]
    assert lanes == [f"{device} Compute" for device in devices]


def test_the_plan_shows_the_devices_and_the_copies():
    _, update, feeds, _ = towers()
    with tf.Session() as session:
        plan = tf.explain(session, update, feeds)
    assert list(plan.sites) == [LOCAL_TASK, GPU_0, GPU_1]
    routes = {(each.sender, each.receiver, each.size) for each in plan.transfers}
    assert routes == {
        (LOCAL_TASK, GPU_0, 8),
        (LOCAL_TASK, GPU_1, 8),
        (GPU_1, GPU_0, 8),
        (GPU_0, LOCAL_TASK, 8),
    }
    assert any("tower_1" in region.nodes for region in plan.regions)
    for shown in ("on 1 CPU and 2 GPUs that exchange", "localhost 0 GPU:1 → localhost 0 GPU:0"):
        assert shown in str(plan)
    assert f"Part of {GPU_1}" in str(plan)
    assert '"localhost 0 GPU:1"' in plan.html()


def test_a_checkpoint_moves_between_the_gpu_and_the_cpu(tmp_path):
    with tf.device("/gpu:1"):
        v = tf.Variable([1.0, 2.0])
    double, saver = v.assign_add(v), tf.train.Saver(sharded=True)
    on_cpu = tf.ConfigProto(device_count={"GPU": 0}, allow_soft_placement=True)
    with tf.Session() as gpu, tf.Session(config=on_cpu) as cpu:
        gpu.run(v.initializer)
        for source, target in [(gpu, cpu), (cpu, gpu)]:
            source.run(double)
            saver.restore(target, saver.save(source, str(tmp_path / "model")))
        assert gpu.run(double).tolist() == [8, 16]
