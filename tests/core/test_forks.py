"""A child can use a new session, whatever its parent's other threads were doing."""

import pytest

from tests.support.scripts import run_python

PROLOGUE = """
    import faulthandler, os, sys, threading, time, traceback, warnings
    import numpy as np
    import tfmini as tf
    from threadpoolctl import threadpool_info
    from tfmini_core import forks

    warnings.simplefilter("ignore", DeprecationWarning)  # of a fork beside threads
    stop, blas_before = threading.Event(), threadpool_info()

    def in_child(function):
        if (child := os.fork()) == 0:
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                function()
                os._exit(0)
            except BaseException:
                traceback.print_exc()
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0

    def beside(function, *args):
        thread = threading.Thread(target=function, args=args, daemon=True)
        thread.start()
        return thread

    def compute(rows):
        x = tf.placeholder(tf.float32, [None, 256])
        y = tf.reduce_mean(tf.matmul(x, tf.ones([256, 512])))
        with tf.Session() as session:
            assert session.run(y, {x: np.ones([rows, 256], "f")}) == 256

    def use_a_new_session():
        assert threadpool_info() == blas_before
        compute(300)
"""


@pytest.mark.parametrize("jit", ["0", "1"])
def test_beside_threads_that_import_build_compile_and_run(jit, tmp_path):
    script = """
        def keep_computing(rows):
            while not stop.is_set():
                compute(rows := rows + 1)

        busy = [beside(keep_computing, rows) for rows in (1, 600)]
        for _ in range(6):
            in_child(use_a_new_session)
        assert all(thread.is_alive() for thread in busy)
        stop.set()
        for thread in busy:
            thread.join()
        assert threadpool_info() == blas_before
    """
    assert not run_python(PROLOGUE, script, TFMINI_JIT=jit, TFMINI_CACHE_DIR=str(tmp_path))


def test_a_fork_waits_for_locks_that_are_nested_in_either_order():
    script = """
        locks = [forks.guard(threading.RLock()) for _ in range(2)]

        def nest(outer, inner):
            with outer:
                holding.set()
                forking.wait()
                time.sleep(0.1)
                with inner:
                    pass

        def take_both():
            assert all(lock.acquire(blocking=False) for lock in locks)

        os.register_at_fork(before=lambda: forking.set())
        for order in (locks, locks[::-1]):
            holding, forking = threading.Event(), threading.Event()
            beside(nest, *order)
            holding.wait()
            in_child(take_both)
    """
    assert not run_python(PROLOGUE, script)


def test_a_fork_waits_for_our_imports_but_not_for_the_users(tmp_path):
    module = "from __main__ import *\nimporting.release()\n"
    (tmp_path / "PIL.py").write_text(f"{module}forking.wait()\ntime.sleep(0.1)\ndone = 1")
    (tmp_path / "tfmini_model.py").write_text(f"{module}stop.wait()")
    script = """
        importing, forking = threading.Semaphore(0), threading.Event()
        os.register_at_fork(before=forking.set)
        for name in ("PIL", "tfmini_model"):
            beside(__import__, name)
            importing.acquire()
        in_child(lambda: __import__("PIL").done)
    """
    assert not run_python(PROLOGUE, script, PYTHONPATH=str(tmp_path))


def test_a_fork_does_not_wait_for_the_lock_of_an_import_that_is_over():
    script = """
        left_over = sys.modules["importlib._bootstrap"]._get_module_lock("PIL")
        in_child(lambda: None)
    """
    assert not run_python(PROLOGUE, script)


def test_a_property_that_another_thread_was_computing():
    script = """
        class Lazy:
            @forks.cached_property
            def value(self):
                if threading.current_thread() is not threading.main_thread():
                    computing.set()
                    stop.wait()

        computing = threading.Event()
        beside(lambda: Lazy().value)
        computing.wait()
        in_child(lambda: Lazy().value)
    """
    assert not run_python(PROLOGUE, script)
