import pytest

from tfmini_core.errors import OutOfRangeError
from tfmini_ps.barrier import Barrier


def reported(barrier, *replicas):
    for replica in replicas:
        barrier.report(replica, barrier.step)
    return barrier


def test_replicas_wait_until_the_chief_has_applied_their_round():
    barrier = reported(Barrier(2, 2), "a")
    assert (barrier.has_quorum(), barrier.next_step("a")) == (False, None)
    reported(barrier, "b")
    assert (barrier.has_quorum(), barrier.next_step("a")) == (True, None)
    barrier.finish_round(1)
    assert (barrier.has_quorum(), barrier.next_step("a"), barrier.next_step("b")) == (False, 1, 1)


def test_a_replica_that_tries_again_counts_once():
    assert not reported(Barrier(2, 2), "a", "a").has_quorum()


def test_a_stale_report_does_not_count_and_does_not_wait():
    barrier = Barrier(2, 3)
    barrier.advance(5)
    barrier.report("slow", 4)
    assert (barrier.count, barrier.next_step("slow")) == (0, 5)


def test_a_report_that_overtakes_the_end_of_the_last_round_is_kept():
    barrier = reported(Barrier(2, 3), "a", "b")
    barrier.report("c", 1)
    barrier.finish_round(1)
    assert (barrier.count, barrier.next_step("c")) == (1, None)


def test_a_round_ends_even_if_the_global_step_was_set_back():
    barrier = Barrier(1, 1)
    barrier.advance(9)
    reported(barrier, "a").finish_round(3)
    assert barrier.next_step("a") == 10


def test_replicas_give_several_gradients_where_a_round_needs_more_than_one_each():
    barrier = Barrier(3, 2)
    assert [reported(barrier, name).next_step(name) for name in "aab"] == [0, None, None]
    assert barrier.has_quorum()


def test_the_rest_are_told_when_too_few_remain():
    barrier = reported(Barrier(2, 3), "a")
    barrier.depart("b")
    assert barrier.next_step("a") is None
    barrier.depart("c")
    for ask in (barrier.has_quorum, lambda: barrier.next_step("a")):
        with pytest.raises(OutOfRangeError, match="only 1 of the 3 replicas remain, since b, c"):
            ask()


def test_the_gradient_of_a_replica_that_has_left_still_counts():
    barrier = reported(Barrier(2, 2), "a")
    barrier.depart("a")
    assert reported(barrier, "b").has_quorum()


def test_the_end_spares_a_round_that_was_applied_and_a_reset_undoes_it():
    barrier = reported(Barrier(1, 1), "a")
    barrier.finish_round(1)
    barrier.end()
    assert barrier.next_step("a") == 1
    with pytest.raises(OutOfRangeError, match="the chief has ended"):
        reported(barrier, "a").next_step("a")
    barrier.reset(0)
    assert reported(barrier, "a").has_quorum()


def test_it_says_what_it_waits_for():
    barrier = reported(Barrier(2, 2), "a")
    assert "make_session_run_hook" in barrier.describe()
    barrier.has_quorum()
    assert barrier.describe() == (
        "1 replica not yet heard from: the round of step 0 has 1 of 2 gradients"
    )
    assert reported(barrier, "b").describe().startswith("the chief to apply the round of step 0")


def test_it_names_the_missing_replicas_that_it_expects_or_has_heard_from():
    assert reported(Barrier(3, 3, "abc"), "b").describe().startswith("a, c: ")
    barrier = reported(reported(Barrier(2, 2, "xy"), "a"), "b")
    barrier.finish_round(1)
    barrier.report("b", 1)
    assert barrier.describe().startswith("a: the round of step 1")
