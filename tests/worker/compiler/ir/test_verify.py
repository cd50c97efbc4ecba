import numpy as np
import pytest

from tfmini_core.errors import InternalError
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.formulas import record
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.ir.verify import verify

FLOAT = np.dtype(np.float32)
NEGATE = p.Map(record(lambda e, x: -x, (FLOAT,)))


def assert_refused(program, match):
    with pytest.raises(InternalError, match=f"broken after a pass: .*{match}"):
        verify(program, "a pass")


def test_a_sound_program_passes_until_its_order_is_broken(t):
    with t.provided(t.flag):
        branch = t.negated(t.x)
    _, last = t.loop(lambda n, x: (t.negated(n), x), t.count, t.choose(t.flag, branch, t.x))
    program = t.program(last)
    verify(program, "a pass")
    program.main.instructions.reverse()
    assert_refused(program, "While of 'node': .* does not exist there")


def test_a_symbol_that_nothing_binds(t):
    assert_refused(t.program(t.iota(t.symbol().size)), "s1 does not exist")


def test_a_tensor_used_outside_its_branch(t):
    with t.provided(t.flag):
        branch = t.negated(t.x)
    assert_refused(t.program(branch), "does not exist")
    assert_refused(t.program(t.choose(t.flag, t.x, branch)), "Choose of 'node'")


def test_a_tensor_used_outside_its_loop(t):
    t.loop(lambda n: [t.negated(n)], t.count)
    (inner,) = t.main.instructions[-1].primitive.body.results
    assert_refused(t.program(t.negated(inner)), "Map of 'node': .* does not exist")


def test_a_loop_variable_whose_shape_changes_unannounced(t):
    _, last = t.loop(lambda n, x: (n, t.concatenate([x, x], 0)), t.count, t.x)
    assert_refused(t.program(last), "While of 'node': it cannot make")


@pytest.mark.parametrize(
    ("primitive", "inputs", "right", "wrong"),
    [
        (NEGATE, [(1, 3)], (2, 3), (2, 4)),
        (p.Broadcast(), [(3,)], (2, 3), (3, 2)),
        (p.Reshape(), [(2, 3)], (6,), (5,)),
        (p.Transpose((1, 0)), [(2, 3)], (3, 2), (2, 3)),
        (p.Slice((0, 1), (1, 1)), [(2, 3)], (2, 2), (2,)),
        (p.Concatenate(0), [(2, 3), (4, 3)], (6, 3), (5, 3)),
        (p.Reduce("sum", (0,)), [(2, 3)], (3,), (2,)),
        (p.Softmax(is_log=False), [(2, 3)], (2, 3), (6,)),
        (p.Dot(), [(5, 2, 3), (3, 4)], (5, 2, 4), (6, 2, 4)),
        (p.Gather(), [(1, 2, 9, 4), (1, 5)], (1, 2, 5, 4), (1, 2, 9, 4)),
        (p.SegmentReduce("sum"), [(5,), (1, 5, 4)], (1, 7, 4), (1, 7, 5)),
    ],
    ids=lambda x: type(x).__name__ if isinstance(x, p.Primitive) else "",
)
def test_a_result_of_the_wrong_shape(t, primitive, inputs, right, wrong):
    result = IrTensor(FLOAT, right)
    t.add(primitive, [t.constant(np.zeros(shape, FLOAT)) for shape in inputs], [result])
    verify(t.program(result), "a pass")
    result.shape = wrong
    assert_refused(t.program(result), f"{type(primitive).__name__} of 'node': it cannot make")


def test_sizes_must_agree_in_form(t):
    product = t.apply(p.Dot(), [t.x, t.x], FLOAT, t.x.shape)
    assert_refused(t.program(product), "Dot of 'node'")


def test_an_input_of_the_wrong_type(t):
    assert_refused(t.program(t.apply(NEGATE, [t.count], FLOAT, ())), "Map of 'node'")
