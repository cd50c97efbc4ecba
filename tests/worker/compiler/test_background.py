"""A step's wait for the compiler ends, and speaks, as any other wait does."""

import logging
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import native_calls
from tests.support.runtime import open_session
from tests.support.scripts import run_python
from tfmini_core.system import cancellation
from tfmini_worker.compiler import pipeline

SOON = tf.RunOptions(timeout_in_ms=1000)


class HeldCompiler:
    def __init__(self, monkeypatch):
        self.started, self.released, self.count = threading.Event(), threading.Event(), 0
        original = pipeline.compile_graph

        def compile_graph(*args):
            self.count += 1
            self.started.set()
            assert self.released.wait(60)
            return original(*args)

        monkeypatch.setattr(pipeline, "compile_graph", compile_graph)


@pytest.fixture
def compiler(monkeypatch):
    held = HeldCompiler(monkeypatch)
    yield held
    held.released.set()


def test_a_timeout_ends_the_wait_and_later_steps_do_not_wait_again(compiler, monkeypatch):
    monkeypatch.delenv("TFMINI_JIT", raising=False)
    x = tf.placeholder(tf.float32)
    y, feeds = tf.reduce_max(x * 2 + x), {x: np.ones(2_000_000, np.float32)}
    with tf.Session() as session:
        with pytest.raises(tf.errors.DeadlineExceededError, match="waiting for the compiler"):
            for _ in range(20):
                session.run(y, feeds, options=SOON)
        assert [session.run(y, feeds) for _ in range(20)] == [3] * 20
    assert compiler.count == 1


def test_code_is_kept_for_the_values_that_the_cancelled_step_was_fed(compiler):
    x, shape = tf.placeholder(tf.float32), tf.placeholder(tf.int32, [2])
    y, fed = tf.reduce_sum(tf.reshape(x, shape), 1), np.array([2, 3], np.int32)
    ones = np.ones(6, np.float32)
    with open_session(jit=True) as session:
        with pytest.raises(tf.errors.DeadlineExceededError):
            session.run(y, {x: ones, shape: fed}, options=SOON)
        fed[:] = 3, 2
        compiler.released.set()
        with native_calls() as calls:
            assert session.run(y, {x: ones, shape: [2, 3]}).tolist() == [3, 3]
    assert len(calls) == 1
    assert compiler.count == 1


def test_a_long_compilation_is_announced(compiler, monkeypatch):
    notices = []

    def listen(record):
        notices.append(record.getMessage())
        compiler.released.set()

    monkeypatch.setattr(cancellation, "FIRST_NOTICE_SECONDS", 0.01)
    monkeypatch.setattr(logging.getLogger("tfmini"), "filters", [listen])
    x = tf.placeholder(tf.float32)
    with open_session(jit=True) as session:
        assert session.run(x * 2, {x: 2}) == 4
    assert notices[0].startswith("Still waiting for the compiler")


def test_closing_the_session_ends_the_wait(compiler):
    x = tf.placeholder(tf.float32)
    with ThreadPoolExecutor(1) as pool, open_session(jit=True) as session:
        step = pool.submit(session.run, x * 2, {x: 2})
        assert compiler.started.wait(60)
        session.close()
        assert isinstance(step.exception(30), tf.errors.CancelledError)


@pytest.mark.parametrize(("jit", "has_compiled"), [("", False), ("1", False), ("1", True)])
def test_a_process_that_may_not_execute_memory_says_so_once_and_goes_on(jit, has_compiled):
    script = f"""
        import ctypes, sys
        import numpy as np
        import tfmini as tf

        def is_compiled(size):
            x, metadata = tf.placeholder(tf.float32, [size]), tf.RunMetadata()
            y = tf.while_loop(lambda i, x: i < 3, lambda i, x: (i + 1, x + x), (0, x))[1]
            with tf.Session() as session:
                for _ in range(30):
                    assert session.run(y, {{x: np.ones(size, "f")}}, None, metadata)[0] == 8
            return bool(metadata.compiled_nodes)

        assert not {has_compiled} or is_compiled(10)
        PR_SET_MDWE, REFUSE_EXEC_GAIN = 65, 1
        if ctypes.CDLL(None).prctl(PR_SET_MDWE, *map(ctypes.c_ulong, (REFUSE_EXEC_GAIN, 0, 0, 0))):
            print("no MDWE")
            sys.exit()
        assert not is_compiled(1_000_000) and not is_compiled(1_000_001)
    """
    output = run_python(script, TFMINI_JIT=jit)
    if "no MDWE" in output:
        pytest.skip("PR_SET_MDWE needs Linux 6.3")
    assert output.count("may not make memory executable") == 1


def test_a_process_may_exit_while_llvm_is_at_work():
    script = """
        import threading
        from tfmini_worker.compiler.native import linker, pool, target

        kernels, began = pool.pool_kernels(target.current_target()), threading.Barrier(5)

        def keep_compiling():
            linker.object_code(*kernels)
            began.wait()
            while True:
                linker.object_code(*kernels)

        for _ in range(4):
            threading.Thread(target=keep_compiling, daemon=True).start()
        began.wait()
        linker.object_code(*kernels)
    """
    assert [run_python(script) for _ in range(3)] == [""] * 3


def test_a_step_that_comes_after_llvm_has_been_left_runs_in_numpy():
    script = """
        import atexit
        import tfmini as tf

        x = tf.placeholder(tf.float32)
        atexit.register(lambda: print(tf.Session().run(tf.tanh(x) + 3, {x: 0})))
        tf.Session().run(x * 2, {x: 2})
    """
    assert run_python(script, TFMINI_JIT="1") == "3.0\n"
