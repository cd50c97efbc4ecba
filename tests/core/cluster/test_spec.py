import pytest

from tests.support import oracle
from tfmini_core import errors
from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.spec import ClusterSpec, Resolver

JOBS = {"worker": {0: "w:1", 3: "w:2"}, "ps": ["p:1", "p:2"], "dense": {1: "d:2", 0: "d:1"}}


def describe(spec):
    jobs = sorted(spec.jobs)
    return (
        bool(spec),
        repr(spec),
        spec.as_dict(),
        {job.name: dict(job.tasks) for job in spec.as_cluster_def().job},
        [(spec.num_tasks(job), spec.task_indices(job), spec.job_tasks(job)) for job in jobs],
    )


@pytest.mark.parametrize("jobs", [JOBS, {}])
def test_a_spec_answers_as_tensorflows_does(jobs):
    theirs = oracle.tensorflow().train.ClusterSpec(jobs)
    assert describe(ClusterSpec(jobs)) == describe(theirs)
    assert ClusterSpec(theirs.as_cluster_def()) == ClusterSpec(jobs)


def test_a_spec_is_made_from_another_or_from_its_proto():
    spec = ClusterSpec(JOBS)
    assert spec == ClusterSpec(spec) == ClusterSpec(spec.as_cluster_def())
    assert spec != ClusterSpec({"ps": ["p:1"]})
    assert spec.task_address("worker", 3) == "w:2"


def test_a_missing_job_or_task_is_named_beside_those_that_exist():
    with pytest.raises(ValueError, match="no job 'chief'; its jobs are"):
        ClusterSpec(JOBS).num_tasks("chief")
    with pytest.raises(ValueError, match=r"no task 1; its tasks are \[0, 3\]"):
        ClusterSpec(JOBS).task_address("worker", 1)


@pytest.mark.parametrize("cluster", [["a:1"], {"ps": "a:1"}, {"ps": [2222]}, {1: ["a:1"]}])
def test_other_types_are_refused(cluster):
    with pytest.raises(TypeError):
        ClusterSpec(cluster)


def test_the_resolver_follows_a_task_that_moves():
    resolver, task = Resolver(ClusterSpec(JOBS)), "/job:worker/replica:0/task:3"
    assert resolver.address(task) == Address("w", 2)
    resolver.move(task, Address("elsewhere", 9))
    assert resolver.address(task) == Address("elsewhere", 9)
    with pytest.raises(errors.InvalidArgumentError, match="has no /job:worker/replica:0/task:1"):
        resolver.move("/job:worker/replica:0/task:1", Address("a", 1))
