"""The current set-up as a script, made of the very functions that the page trains with."""

import inspect
from collections.abc import Callable

from tfmini_tools.playground import choices, model
from tfmini_tools.playground.settings import Settings

_HEAD = '''\
"""A network from the tfmini playground. Run it with: python playground.py [EPOCHS]

Its page is /?{query}
"""

import itertools
{imports}
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

import tfmini as tf

Array = np.ndarray[Any, Any]
Random = np.random.Generator
'''

_CLUSTER = '''\
def free_address() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


def start_cluster() -> list[tf.train.Server]:
    """Two workers and a parameter server. Each could as well be on a machine of its own."""
    jobs = {"worker": [free_address(), free_address()], "ps": [free_address()]}
    return [tf.train.Server(jobs, job, index) for job in jobs for index in range(len(jobs[job]))]
'''

_MAIN = """\
def main(epochs: int) -> None:
    random = np.random.default_rng({s.seed})
    parts = make_data({s.data}, noise={noise}, train_share={share}, random=random)
    train, test = [(as_inputs(points, [{features}]), labels) for points, labels in parts]
    with tf.device({device}):
        net = Network(
            sizes={s.sizes},
            activation={activation},
            optimizer={s.optimizer},
            is_regression={s.is_regression},
            workers={s.workers},
            random=random,
        )
    rates = {{net.rate: {s.rate}, net.l1: {l1}, net.l2: {l2}}}
{session}
        session.run(tf.global_variables_initializer())
        for epoch in range(1, epochs + 1):
            for rows in batches(len(train[0]), {s.batch}, random):
                batch = {{net.inputs: train[0][rows], net.labels: train[1][rows]}}
                session.run(net.train, batch | rates)
            if epoch % 10 == 0 or epoch == epochs:
                train_loss, test_loss = (
                    session.run(net.losses, {{net.inputs: inputs, net.labels: labels}}).mean()
                    for inputs, labels in (train, test)
                )
                print(f"epoch {{epoch}}: loss {{train_loss:.5f}}, test loss {{test_loss:.5f}}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 100)
"""

_SESSIONS = {
    "local": "    with tf.Session() as session:",
    "cluster": "    servers = start_cluster()\n    with tf.Session(servers[0].target) as session:",
}


def script(settings: Settings) -> str:
    on_cluster = settings.place == "cluster"
    chosen: list[Callable[..., object]] = [
        choices.DATA_SETS[settings.data],
        *(choices.FEATURES[name] for name in settings.features),
        choices.OPTIMIZERS[settings.optimizer],
        model.make_data,
        model.as_inputs,
        model.batches,
        model.Network,
    ]
    main = _MAIN.format(
        s=settings,
        noise=settings.noise / 100,
        share=settings.split / 100,
        features=", ".join(settings.features),
        device="tf.train.replica_device_setter(ps_tasks=1)" if on_cluster else '"/cpu:0"',
        activation=f"tf.{choices.ACTIVATIONS[settings.activation].path}",
        l1=settings.penalty_of("l1"),
        l2=settings.penalty_of("l2"),
        session=_SESSIONS[settings.place],
    )
    head = _HEAD.format(query=settings.query, imports="import socket\n" * on_cluster + "import sys")
    return "\n\n".join([head, *map(inspect.getsource, chosen), *[_CLUSTER] * on_cluster, main])
