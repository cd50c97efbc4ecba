from tfmini_worker.compiler.ir.pruning import prune
from tfmini_worker.compiler.ir.verify import verify


def left_of(program):
    pruned = prune(program)
    verify(pruned, "pruning")
    return [type(each.primitive).__name__ for each in pruned.main.walk()]


def test_only_what_a_result_needs_stays(t):
    t.negated(t.transpose(t.x, (1, 0)))
    assert left_of(t.program(t.negated(t.count))) == ["Map"]


def test_a_shape_needs_the_instruction_that_binds_its_symbol(t):
    assert left_of(t.program(t.negated(t.x))) == ["ToSize", "Map"]


def test_checks_stay_though_nothing_uses_them(t):
    t.assume_at_least(t.x.shape[0], 2)
    t.require(lambda e, x: x > 0, t.negated(t.count))
    assert left_of(t.program()) == ["ToSize", "Guard", "Map", "Map"]


def test_a_check_in_a_branch_needs_its_predicate(t):
    with t.provided(t.map(lambda e, x: x > 0, t.count)):
        t.require(lambda e, flag: flag, t.flag)
    assert left_of(t.program()) == ["Map", "Map"]


def test_a_loop_stays_and_loses_the_variables_that_only_feed_themselves(t):
    t.loop(lambda n, x: (t.negated(n), t.negated(x)), t.count, t.negated(t.x))
    assert left_of(t.program()) == ["While", "Map", "Map"]


def test_a_variable_stays_if_a_later_iteration_needs_it(t):
    firsts = t.count, t.x, t.x, t.negated(t.x), t.x
    lasts = t.loop(lambda n, a, b, c, unused: (n, b, c, t.negated(c), a), *firsts)
    loop = prune(t.program(lasts[1])).main.instructions[-1]
    assert (loop.inputs, loop.outputs) == (firsts[:4], tuple(lasts[:4]))
