import subprocess
import sys
import textwrap
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.engine import load
from tfmini_worker.compiler.native.types import I64


@pytest.fixture(scope="module")
def count_visits():
    f = Builder([I64.pointer, I64, I64])
    visits, size, rounds = f.arguments
    with f.loop(0, rounds), f.parallel(size) as i:
        f.atomic("add", visits + i, 1)
    function = load(f.finish())

    def count(threads, size, rounds):
        visits = np.zeros(size + 1, np.int64)
        function(threads, visits.ctypes.data, size, rounds)
        return visits.tolist()

    return count


@pytest.mark.parametrize("threads", [0, 1, 2, 7])
@pytest.mark.parametrize("size", [0, 1, 2, 33, 1001])
def test_each_iteration_runs_once(count_visits, threads, size):
    assert count_visits(threads, size, 300) == [300] * size + [0]


def test_concurrent_callers_with_different_limits(count_visits):
    with ThreadPoolExecutor(4) as callers:
        outcomes = callers.map(lambda n: count_visits(2 + n % 4, 5 + n, 2000), range(16))
        assert list(outcomes) == [[2000] * (5 + n) + [0] for n in range(16)]


@pytest.mark.parametrize("threads", [5, 1, 2])
def test_the_limit_bounds_the_threads_that_take_part(threads):
    f = Builder([I64.pointer])
    with f.parallel(64) as i:
        f.store(f.external("pthread_self", I64), f.arguments[0] + i)
        f.external("usleep", I64, f.const(I64, 200))
    names = np.zeros(64, np.uint64)
    load(f.finish())(threads, names.ctypes.data)
    assert len({threading.get_ident(), *names.tolist()}) <= threads


# `meet(n)` returns only if n threads run its iterations at once.
MEETING = """
import os, threading, time
import numpy as np
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.engine import load
from tfmini_worker.compiler.native.types import I32, I64

f = Builder([I64.pointer, I64])
arrived, wanted = f.arguments
with f.parallel(wanted):
    f.atomic("add", arrived, 1)
    with f.forever() as leave:
        leave.when(f.atomic_load(arrived).eq(wanted))
        f.external("sched_yield", I32)
function = load(f.finish())

def meet(threads):
    arrived = np.zeros(1, np.int64)
    function(threads, arrived.ctypes.data, threads)
"""


def run_script(text):
    subprocess.run([sys.executable, "-c", MEETING + textwrap.dedent(text)], check=True, timeout=200)


def test_idle_helpers_stop_using_the_cpu_and_wake_again():
    run_script("""
        for _ in range(3):
            meet(3)
            while True:
                before = time.process_time() - time.thread_time()
                time.sleep(0.05)
                if time.process_time() - time.thread_time() - before < 5e-5:
                    break
    """)


def test_a_child_of_fork_gets_helpers_and_the_interpreter_exits_under_a_running_loop():
    run_script("""
        meet(3)
        if (child := os.fork()) == 0:
            meet(3)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
        running = threading.Event()

        def keep_meeting():
            while True:
                meet(2)
                running.set()

        threading.Thread(target=keep_meeting, daemon=True).start()
        running.wait()
    """)
