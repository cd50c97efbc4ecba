"""TensorFlow's error classes, one for each gRPC status code.

A message gives the node, the user's line, the cause and the fix. Code that knows the node raises
`Error.at(node, ...)`; a kernel raises `Error.of(...)` and the executor adds the node.
"""

from __future__ import annotations

from typing import Any, ClassVar, Protocol, Self

OK = 0
CANCELLED = 1
UNKNOWN = 2
INVALID_ARGUMENT = 3
DEADLINE_EXCEEDED = 4
NOT_FOUND = 5
ALREADY_EXISTS = 6
PERMISSION_DENIED = 7
RESOURCE_EXHAUSTED = 8
FAILED_PRECONDITION = 9
ABORTED = 10
OUT_OF_RANGE = 11
UNIMPLEMENTED = 12
INTERNAL = 13
UNAVAILABLE = 14
DATA_LOSS = 15
UNAUTHENTICATED = 16

_BY_CODE: dict[int, type[OpError]] = {}


class Culprit(Protocol):
    """What an error needs of the node that it blames."""

    @property
    def name(self) -> str: ...

    @property
    def label(self) -> str: ...


class OpError(Exception):
    """A failure while a graph runs. The client fills `op` and `node_def` from `node_name`."""

    code: ClassVar[int] = UNKNOWN

    def __init__(self, node_def: Any, op: Any, message: str, error_code: int | None = None) -> None:
        super().__init__(node_def, op, message)
        self.node_def = node_def
        self.op = op
        self.message = message
        self.error_code = self.code if error_code is None else error_code
        self.node_name = ""

    def __init_subclass__(cls) -> None:
        _BY_CODE.setdefault(cls.code, cls)

    def __reduce__(self) -> tuple[Any, ...]:
        """Without the op, which would bring its whole graph to another process."""
        return type(self), (None, None, self.message, self.error_code)

    def __str__(self) -> str:
        return self.message

    @classmethod
    def of(cls, cause: str, fix: str = "") -> Self:
        return cls(None, None, f"{cause}. To fix this, {fix}." if fix else cause)

    @classmethod
    def at(cls, node: Culprit, cause: str, fix: str = "") -> Self:
        return cls.of(cause, fix).located(node)

    def located(self, node: Culprit) -> Self:
        """This error as raised by `node`, unless it already names one."""
        if self.node_name:
            return self
        error = type(self)(None, None, f"{node.label}: {self.message}")
        error.node_name = node.name
        error.__cause__ = self.__cause__
        return error

    def copy(self) -> Self:
        """A twin without a traceback, for an error that is kept and raised more than once."""
        error = type(self)(self.node_def, self.op, self.message, self.error_code)
        error.node_name = self.node_name
        return error


class CancelledError(OpError):
    """The step was cancelled, or its session or queue was closed."""

    code = CANCELLED


class UnknownError(OpError):
    """A failure with no better class, such as an exception in a `py_func`."""

    code = UNKNOWN


class InvalidArgumentError(OpError):
    """An op was given a value, shape or attribute that it cannot use."""

    code = INVALID_ARGUMENT


class DeadlineExceededError(OpError):
    """A timeout that the user set ran out."""

    code = DEADLINE_EXCEEDED


class NotFoundError(OpError):
    """A file, node, op type or checkpoint entry does not exist."""

    code = NOT_FOUND


class AlreadyExistsError(OpError):
    """Something that was to be created is there already."""

    code = ALREADY_EXISTS


class PermissionDeniedError(OpError):
    """The caller may not do this."""

    code = PERMISSION_DENIED


class ResourceExhaustedError(OpError):
    """Memory, disk space or a set limit ran out."""

    code = RESOURCE_EXHAUSTED


class FailedPreconditionError(OpError):
    """The state is not ready for this, as when a variable is read before it is initialized."""

    code = FAILED_PRECONDITION


class AbortedError(OpError):
    """The session or task that the call belongs to is gone; a new session may succeed."""

    code = ABORTED


class OutOfRangeError(OpError):
    """The input has ended."""

    code = OUT_OF_RANGE


class UnimplementedError(OpError):
    """The request is valid, but tfmini does not support it."""

    code = UNIMPLEMENTED


class InternalError(OpError):
    """One of tfmini's own invariants does not hold."""

    code = INTERNAL


class UnavailableError(OpError):
    """A task cannot be reached."""

    code = UNAVAILABLE


class DataLossError(OpError):
    """Stored data is cut short or damaged."""

    code = DATA_LOSS


class UnauthenticatedError(OpError):
    """The caller's credentials are missing or wrong."""

    code = UNAUTHENTICATED


def exception_type_from_error_code(error_code: int) -> type[OpError]:
    """The class for a gRPC status code."""
    return _BY_CODE.get(error_code, UnknownError)


def error_code_from_exception_type(cls: type[OpError]) -> int:
    """The gRPC status code of a class."""
    return cls.code


def as_op_error(error: BaseException) -> OpError:
    """What the user sees of an exception from a kernel. NumPy refuses bad input with these."""
    if isinstance(error, OpError):
        return error
    result: OpError
    if isinstance(error, ValueError | IndexError | OverflowError):
        result = InvalidArgumentError.of(str(error))
    elif isinstance(error, MemoryError):
        result = ResourceExhaustedError.of(f"out of memory: {error}", "use smaller tensors")
    elif isinstance(error, KeyboardInterrupt):
        result = CancelledError.of("the step was interrupted")
    else:
        result = InternalError.of(f"{type(error).__name__}: {error}")
    result.__cause__ = error
    return result
