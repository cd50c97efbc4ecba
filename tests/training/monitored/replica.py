"""A worker for `test_scenarios.py`, which prints the global step after each of its steps."""

import json
import sys
import time

import tfmini as tf

cluster, index, options = json.loads(sys.argv[1]), int(sys.argv[2]), json.loads(sys.argv[3])


def hold():
    print("held", flush=True)
    sys.stdin.readline()
    return 1


server = tf.train.Server(cluster, "worker", index)
with tf.device(
    tf.train.replica_device_setter(cluster=cluster, worker_device=f"/job:worker/task:{index}")
):
    global_step = tf.train.get_or_create_global_step()
    loss = -tf.Variable(0.0, name="weight")
    if options.get("held"):
        loss *= tf.cast(tf.py_func(hold, [], tf.int64), tf.float32)
    optimizer = tf.train.GradientDescentOptimizer(1.0)
    hooks = [tf.train.StopAtStepHook(last_step=options.get("last_step", 10**9))]
    if needed := options.get("aggregate"):
        optimizer = tf.train.SyncReplicasOptimizer(optimizer, needed, len(cluster["worker"]))
        hooks += [optimizer.make_session_run_hook(index == 0)] * options.get("hook", True)
    train = optimizer.minimize(loss, global_step)

with tf.train.MonitoredTrainingSession(
    server.target, index == 0, options.get("folder"), hooks=hooks, save_checkpoint_steps=10
) as session:
    while not session.should_stop():
        print(session.run([global_step, train])[0], flush=True)
        time.sleep(0.01)
