import pytest

from tfmini.launcher.job import Job, TaskId
from tfmini.launcher.local import share_cores
from tfmini.launcher.policy import Ended, Policy

PS, CHIEF, OTHER = TaskId("ps", 0), TaskId("worker", 0), TaskId("worker", 1)


@pytest.mark.parametrize(
    ("events", "restarts", "over", "failure"),
    [
        ([(CHIEF, 0)], [False], False, None),
        ([(CHIEF, 0), (OTHER, 0)], [False, False], True, None),
        ([(PS, 0)], [False], False, None),  # the chief may stop it
        ([(PS, -9), (CHIEF, 1), (OTHER, 1)], [True] * 3, False, None),  # each has its own limit
        ([(OTHER, 3), (OTHER, 1)], [True, False], True, (OTHER, 3)),
        ([(OTHER, -9), (OTHER, 1, 86400)], [True, False], True, (OTHER, 1)),
        ([(CHIEF, 5), (OTHER, 7), (OTHER, 7)], [True, True, False], True, (OTHER, 7)),
        ([(OTHER, 7), (OTHER, 7), (CHIEF, 2)], [True, False, False], True, (OTHER, 7)),
        ([(PS, 4), (CHIEF, 1), (CHIEF, 1), (PS, 4)], [True, True, False, False], True, (PS, 4)),
        ([(CHIEF, 0), (PS, -9)], [False, False], True, (PS, -9)),  # none is left to restore
        ([(OTHER, 6, 0, True)], [False], True, (OTHER, 6)),
    ],
)
def test_what_follows_when_tasks_end(events, restarts, over, failure):
    policy = Policy(Job("train.py", workers=2, ps=1, max_restarts=1))
    assert [policy.restarts_after(Ended(*event)) for event in events] == restarts
    assert policy.is_over == over
    assert (policy.failure and policy.failure[:2]) == failure


@pytest.mark.parametrize(("cores", "shares"), [(1, [1, 1, 1]), (8, [2, 3, 3]), (10, [3, 4, 3])])
def test_cores_are_shared_out_with_none_left_over(cores, shares):
    assert share_cores(cores, [PS, CHIEF, OTHER]) == dict(zip([PS, CHIEF, OTHER], shares))
