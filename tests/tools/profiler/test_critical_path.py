from tfmini_core.services.tracing import Span
from tfmini_tools.profiler.critical_path import critical_path


def span(task, op, start, end, message=""):
    return Span(op, start, end, op, f"/job:worker/task:{task}", message=message)


def legs(*spans):
    path = critical_path(spans, 0)
    return [(leg.activity.value, leg.task, leg.start, leg.end) for leg in path]


def test_it_follows_a_late_tensor_to_its_sender():
    assert legs(
        span(0, "_Recv", 1, 50, "m"),
        span(0, "Exp", 2, 30),  # overlapped by the wait, so making it faster would gain nothing
        span(1, "MatMul", 5, 40),
        span(1, "_Send", 40, 42, "m"),
        span(0, "Sum", 52, 60),
    ) == [
        ("overhead", "worker 1", 0, 5),
        ("compute", "worker 1", 5, 40),
        ("transfer", "worker 1 → worker 0", 40, 50),
        ("overhead", "worker 0", 50, 52),
        ("compute", "worker 0", 52, 60),
    ]


def test_it_ignores_a_tensor_that_came_in_time():
    assert legs(
        span(0, "_Recv", 0, 20, "m"),
        span(1, "MatMul", 0, 15),
        span(1, "_Send", 15, 16, "m"),
        span(0, "QueueDequeueV2", 0, 30),
        span(0, "Sum", 30, 35),
    ) == [("wait", "worker 0", 0, 30), ("compute", "worker 0", 30, 35)]
