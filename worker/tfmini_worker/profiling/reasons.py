"""Why a node runs in NumPy, in words for the user: the cause and, after a semicolon, what to do.

The reasons for which a lowering refuses a node are with that lowering. Here are all the others.
Nodes are grouped by their reasons, so none names the node that it is about.
"""

from __future__ import annotations

from collections.abc import Sequence

from tfmini_core.graph.ir import Node

# Reasons that apply to a whole graph.
COLD = "it has not yet run enough to pay for compiling; run more steps, or set TFMINI_JIT=1"
NEW_SHAPES = (
    "the code compiled so far is for other shapes or values; run more steps, and code that allows "
    "for these will follow"
)
COMPILING = "its code is still being compiled for another step; trace a later one"
SWITCHED_OFF = "TFMINI_JIT=0 turns the compiler off; unset it in the task's environment"
WATCHED = "the debugger watches tensors, which compiled code never stores; run without the debugger"
NO_EXECUTABLE_MEMORY = (
    "the process may not make memory executable; lift that rule (PR_SET_MDWE, systemd's "
    "MemoryDenyWriteExecute or SELinux's execmem)"
)
FAULT = "the compiler met a fault of its own; set TFMINI_JIT=1 to see it, and please report it"
COMPILATION_LIMIT = (
    "the step has been compiled as often as it may be, and none of that code serves this run; "
    "feed tensors of the same ranks in every step, and keep the shapes of variables fixed"
)
UNSET_VARIABLE = (
    "a variable had no value when the compiler looked, or the inputs were invalid or too large; a "
    "run after the variable is set can be compiled"
)
_ODD_INPUTS = "inputs that are empty, out of range, very large, or broadcast only in some steps"
FAILED_CHECK = (
    "its compiled code gave up, as a check failed, a variable changed shape or memory ran out; "
    f"if that happens often, look for {_ODD_INPUTS}"
)

# What became of a run that was placed on a GPU. The first ran there, and the others on the CPU.
PADDED = (
    "the step's sizes keep changing, so on the GPU they are padded to powers of two; feed fixed "
    "shapes to save that work"
)
TOO_MANY_SIZES = (
    "the step has been compiled for the GPU at as many sizes as it may be, and none holds this "
    "run, so the CPU took it; feed tensors of fewer different sizes"
)
ONLY_READS = "the step only looks at variables, which are copied to the host; no fix is needed"

# Reasons for a node that has a lowering, but is kept out of a region by its neighbours.
READ_FOR_NUMPY = (
    "it reads a variable for a node that is not compiled, and copies nothing; see that node"
)
DEPENDENT_VARIABLE = (
    "it uses a variable that waits for another node, or that comes from one that is not compiled; "
    "create variables outside tf.control_dependencies and tf.cond"
)
OUTER_HANDLE = (
    "its TensorArray or stack comes from outside an interpreted loop; see what keeps that loop "
    "from being compiled"
)
TRIVIAL_REGION = (
    "it only passes values on between nodes that are not compiled; compiling it would save nothing"
)
CUT_TOO_OFTEN = (
    "so many nodes before it were refused in turn that the compiler stopped cutting around them; "
    "deal with those first"
)

_REWRITE = "if its time matters, write it in another way"


def failed_check(suspects: Sequence[Node]) -> str:
    """`suspects` are the nodes of the kernel that gave up, if that is known."""
    if not suspects:
        return FAILED_CHECK
    return (
        f"its compiled code gave up at {' or '.join(x.label for x in suspects[:3])}; "
        f"if that happens often, look there for {_ODD_INPUTS}"
    )


def as_sentence(reason: str) -> str:
    """A lowering may give only the cause."""
    advised = reason if "; " in reason else f"{reason}; {_REWRITE}"
    return f"{advised[0].upper()}{advised[1:]}."
