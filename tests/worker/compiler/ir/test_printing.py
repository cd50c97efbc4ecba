import numpy as np

from tfmini_worker.compiler.ir.printing import format_program

TEXT = """\
main(%0: int64[], %1: float32[s0, 3], %2: bool[]):
  s0 = ToSize(%0)  # node
  Guard(size=s0 - 2, relation='>=')  # node
  %3: float32[s0, 3] = Map(%1, [1.0, 2.0, 3.0], formula={v0 = x0 * x1; v0}, op='Mul') if not %2  # a
  %4: float32[s1, 3], s1 = Choose(%2, float32[4, 3], %3)  # b
  %5: int64[] = While(%0, symbols=())  # b
    cond(%6: int64[]):
      %7: bool[] = Map(%6, formula={v0 = x0 > 0; v0}, op='')  # b
      return %7
    body(%6: int64[]):
      %8: int64[] = Map(%6, formula={v0 = neg(x0); v0}, op='')  # b
      return %8
  return %4, %5"""


def test_sizes_constants_branches_and_loops(t):
    t.assume_at_least(t.x.shape[0], 2)
    t.node = "a"
    with t.provided(t.flag, holds=False):
        scaled = t.map(lambda e, x, y: x * y, t.x, t.constant([1, 2, 3], np.float32), op="Mul")
    t.node = "b"
    chosen = t.choose(t.flag, t.constant(np.zeros((4, 3), np.float32)), scaled)
    (last,) = t.loop(lambda n: [t.negated(n)], t.count)
    assert format_program(t.program(chosen, last)) == TEXT
