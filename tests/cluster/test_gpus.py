"""Tasks with simulated GPUs, which know of each other's only through gRPC."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from click.testing import CliRunner

import tfmini as tf
from tests.support.runtime import ran_on_gpu, traced
from tfmini_tools.cli import main


@pytest.fixture(autouse=True)
def simulated(monkeypatch):
    monkeypatch.setenv("TFMINI_GPU", "simulate")
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


def start(cluster, job, index=0, **config):
    server = tf.train.Server(cluster.spec, job, index, config=tf.ConfigProto(**config))
    cluster.servers[job, index] = server


def gpus(target, **config):
    with tf.Session(target, config=tf.ConfigProto(**config)) as session:
        found = [x for x in session.list_devices() if x.device_type == "GPU"]
    return [(x.name[-19:], x.physical_device_desc[:9], x.memory_limit >> 30) for x in found]


def test_each_server_chooses_its_own_gpus_unless_the_session_does(start_servers):
    cluster = start_servers(started=False, worker=2, ps=1)
    start(cluster, "ps", device_count={"GPU": 0})
    start(cluster, "worker", 0, gpu_options={"visible_device_list": "1"})
    start(cluster, "worker", 1, gpu_options={"per_process_gpu_memory_fraction": 0.5})
    target = cluster.remote_target()
    assert gpus(target) == [
        ("task:0/device:GPU:0", "device: 1", 8),
        ("task:1/device:GPU:0", "device: 0", 4),
        ("task:1/device:GPU:1", "device: 1", 4),
    ]
    assert gpus(target, gpu_options={"visible_device_list": "0"}) == [
        ("task:0/device:GPU:0", "device: 0", 8),
        ("task:1/device:GPU:0", "device: 0", 4),
    ]
    with tf.device("/job:ps/gpu:0"):
        x = tf.random_uniform([1])
    with tf.Session(target) as session, pytest.raises(tf.errors.InvalidArgumentError) as caught:
        session.run(x)
    assert "task:0 has no GPU, because the ConfigProto has device_count" in caught.value.message

    shown = CliRunner().invoke(main, ["status", cluster.target()]).output
    assert "    GPU:0  8.6 GB  device: 1, name: simulated" in shown
    tasks = json.loads(CliRunner().invoke(main, ["status", cluster.target(), "--json"]).output)
    assert [len(task["gpus"]) for task in tasks["tasks"]] == [0, 1, 2]


def test_a_server_refuses_a_card_that_it_lacks(start_servers):
    cluster = start_servers(started=False, worker=1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="names GPU 2"):
        start(cluster, "worker", gpu_options={"visible_device_list": "2"})


def test_a_task_that_is_down_holds_up_neither_a_plan_nor_a_step_without_it(start_servers):
    cluster = start_servers(started=False, worker=2)
    cluster.restart("worker", 0)
    here = tf.random_uniform([], 2, 3)
    with tf.device("/task:1/gpu:1"):
        there = tf.exp(here)
    with tf.Session(cluster.target()) as session:
        assert session.run(here) >= 2
        (transfer,) = tf.explain(session, there).transfers
    assert transfer.receiver.endswith("task:1/device:GPU:1")


def test_a_device_named_inside_a_datasets_function_is_no_task_to_ask(start_servers):
    cluster = start_servers(worker=1)
    dataset = tf.data.Dataset.range(3, 5).map(lambda x: x * 2)
    element = dataset.make_one_shot_iterator().get_next()
    graph_def = tf.get_default_graph().as_graph_def()
    for function in graph_def.library.function:  # as TensorFlow's client writes them
        for node in function.node_def:
            node.device = "/job:worker"
    with tf.Graph().as_default(), tf.Session(cluster.target()) as session:
        tf.import_graph_def(graph_def, name="")
        assert session.run(element.name) == 6


def test_a_loop_spans_the_gpus_of_another_task(start_servers):
    cluster = start_servers(worker=2)
    x = tf.placeholder(tf.float32, [])

    def body(i, value):
        with tf.device("/gpu:1"):
            return i + 1, value * x

    with tf.device("/task:1"):
        power = tf.while_loop(lambda i, _: i < 3, body, [0, x])[1]
    with tf.Session(cluster.target()) as session:
        assert session.run(power, {x: 2}) == 16


@pytest.mark.parametrize("is_synchronous", [False, True])
def test_gpu_workers_train_with_a_cpu_ps(start_servers, is_synchronous):
    cluster, both_done = start_servers(worker=2, ps=1), threading.Barrier(2)

    def work(index):
        device = f"/job:worker/task:{index}/gpu:{index}"
        setter = tf.train.replica_device_setter(cluster=cluster.spec, worker_device=device)
        with tf.Graph().as_default(), tf.device(setter):
            weights, step = tf.Variable([0.0, 0.0]), tf.train.get_or_create_global_step()
            loss = tf.nn.l2_loss(weights - [1, 2], name="loss")
            optimizer, hooks = tf.train.GradientDescentOptimizer(0.3), []
            if is_synchronous:
                optimizer = tf.train.SyncReplicasOptimizer(optimizer, 2)
                hooks.append(optimizer.make_session_run_hook(index == 0))
            train, arguments = optimizer.minimize(loss, step), traced()
            with tf.train.MonitoredTrainingSession(
                cluster.target("worker", index), index == 0, hooks=hooks
            ) as session:
                for _ in range(20):
                    session.run([loss, train], **arguments)
                both_done.wait(timeout=120)  # the other's first gradient may be very stale
                ran = ran_on_gpu(arguments["run_metadata"])
                assert "loss" in ran and not any(name.endswith("Descent") for name in ran)
                return session.run(weights)

    with ThreadPoolExecutor() as pool:
        for weights in pool.map(work, (0, 1)):
            np.testing.assert_allclose(weights, [1, 2], atol=0.02)
