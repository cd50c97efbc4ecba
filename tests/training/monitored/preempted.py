"""A training script for `test_preemption.py`. It takes three steps, and then does as it is told."""

import multiprocessing
import os
import signal
import sys
import time

import tfmini as tf
from tfmini.training.monitored import preemption

folder, then = sys.argv[1:]
preemption.STEP_GRACE_SECONDS = 0.2 if then == "blocked" else 60


def terminate():
    os.kill(os.getpid(), signal.SIGTERM)
    while not preemption.critical_section.is_stopping:
        time.sleep(0.01)
    return 1


step = tf.train.get_or_create_global_step()
train, signalled = step.assign_add(1), tf.py_func(terminate, [], tf.int64)
with tf.control_dependencies([signalled]):
    blocked = step.assign_add(tf.FIFOQueue(1, tf.int64, shapes=[()]).dequeue())
    slow = step.assign_add(tf.py_func(lambda: time.sleep(0.3) or 1, [], tf.int64))
if then == "own handler":
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(7))

if then == "supervisor":
    opened = tf.train.Supervisor(logdir=folder).managed_session()
else:
    opened = tf.train.MonitoredTrainingSession(checkpoint_dir=folder)
try:
    with opened as session:
        for _ in range(3):
            session.run(train)
        print("trained", end="")  # and not flushed
        if then == "child":
            child = multiprocessing.get_context("fork").Process(
                target=signal.raise_signal, args=[signal.SIGTERM]
            )
            child.start()
            child.join()
            os._exit(-child.exitcode)
        if then in ("blocked", "slow"):
            session.run({"blocked": blocked, "slow": slow}[then])
        elif then != "closed":
            terminate()
            time.sleep(60)
        print(", and left the loop", end="", flush=True)
    os.kill(os.getpid(), signal.SIGTERM)
finally:
    print(", and unwound", end="")
