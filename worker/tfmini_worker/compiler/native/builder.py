"""Builds one kernel: its loops, branches, variables, calls and parallel loops.

Every kernel has a hidden first parameter, the number of threads it may use, which calls pass on.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import TypeAlias

from tfmini_worker.compiler.native.emitter import PARALLEL_FOR, SELF, Frame, Kernel
from tfmini_worker.compiler.native.instructions import Instructions
from tfmini_worker.compiler.native.target import Target, current_target
from tfmini_worker.compiler.native.types import BOOL, BYTES, I64, Type
from tfmini_worker.compiler.native.values import Condition, Int, Operand, Value

STACK_LIMIT = 512 * 1024


Workspace: TypeAlias = Callable[[Type, Int], Value]
"""`workspace(element, count)` gives uninitialized memory, on a cache line, until the kernel ends.

It may not be called inside a loop. If there is no memory, the kernel ends at that call.
"""


class LocalVariable:
    """A value that loops and branches may change. It ends up in a register."""

    def __init__(self, builder: Builder, initial: Value) -> None:
        self._builder, self._frame, self.type = builder, builder.frame, initial.type
        self._slot = builder.module.fresh("%v")
        builder.frame.entry.append(f"  {self._slot} = alloca {self.type}")
        self.set(initial)

    def get(self) -> Value:
        return self._builder.emit(self.type, f"load {self.type}, ptr {self._local_slot()}")

    def set(self, operand: Operand) -> None:
        value = self._builder.typed(self._builder.coerce(operand, self.type))
        self._builder.do(f"store {value}, ptr {self._local_slot()}")

    def _local_slot(self) -> str:
        if self._builder.frame is not self._frame:
            raise ValueError("a variable cannot cross the edge of a parallel loop; use memory")
        return self._slot


@dataclass(frozen=True)
class Closure:
    """Code of one kernel that another may call, on any thread, while the first is running."""

    function: Value
    captures: Value

    def __call__(self, f: Builder, *arguments: Operand) -> None:
        values = [self.captures, *(f.unify(argument)[0] for argument in arguments)]
        f.do(f"call void {f.ref(self.function)}({', '.join(map(f.typed, values))})")


class Builder(Instructions):
    """Builds a function of `parameters`."""

    def __init__(
        self,
        parameters: Sequence[Type],
        returns: Type | None = None,
        *,
        target: Target | None = None,
    ) -> None:
        listed = "".join(f", {type} %a{index}" for index, type in enumerate(parameters))
        frame = Frame(f"define {returns or 'void'} {SELF}(i64 %threads{listed})")
        super().__init__(target or current_target(), frame)
        self._root, self._returns = frame, returns
        self.arguments = [Value(self, type, f"%a{i}", frame) for i, type in enumerate(parameters)]
        self.threads = Value(self, I64, "%threads", frame)

    def finish(self, result: Operand | None = None) -> Kernel:
        """Ends the function, returning `result` if it has a return type."""
        self._return(result)
        self.module.functions.append(self.frame.text())
        parameters = [argument.type for argument in self.arguments]
        return self.module.finish(parameters, self._returns)

    def ret(self, result: Operand | None = None) -> None:
        """Returns early. A parallel body cannot: it reports through memory."""
        self._return(result)
        self._start(self.module.fresh("b"))

    def _return(self, result: Operand | None) -> None:
        if self.frame is not self._root:
            raise ValueError("cannot return from inside a parallel loop")
        if self._returns is None and result is None:
            self.do("ret void")
        elif self._returns is not None and result is not None:
            self.do(f"ret {self.typed(self.coerce(result, self._returns))}")
        else:
            raise TypeError(f"this kernel returns {self._returns}, not {result}")

    def call(self, kernel: Kernel, *arguments: Operand) -> Value:
        """Calls another kernel. If that returns nothing, the result is the constant 0."""
        self.module.callees[kernel.symbol] = kernel
        pairs = zip(arguments, kernel.parameters, strict=True)
        values = [self.threads, *(self.coerce(argument, type) for argument, type in pairs)]
        if kernel.returns is not None:
            return self.external(kernel.symbol, kernel.returns, *values)
        self.external_void(kernel.symbol, *values)
        return self.const(I64, 0)

    # Storage.

    def variable(self, initial: Operand) -> LocalVariable:
        """A mutable value of the type of `initial`; a Python integer makes an I64."""
        return LocalVariable(self, self.unify(initial)[0])

    def scratch(self, element: Type, count: int) -> Value:
        """Uninitialized memory on the running thread's stack, aligned to a cache line."""
        self.frame.stack_bytes += count * element.size
        if self.frame.stack_bytes > STACK_LIMIT:
            raise ValueError(f"a function has at most {STACK_LIMIT} bytes of scratch memory")
        name = self.module.fresh("%v")
        self.frame.entry.append(f"  {name} = alloca [{count * element.size} x i8], align 64")
        return Value(self, element.pointer, name, self.frame)

    def table(self, element: Type, numbers: Sequence[float]) -> Value:
        """A pointer to constants."""
        name = self.module.fresh("@table")
        items = ", ".join(f"{element} {element.literal(number)}" for number in numbers)
        definition = f"private constant [{len(numbers)} x {element}] [{items}]"
        self.module.declarations[name] = f"{name} = {definition}"
        return Value(self, element.pointer, name, None)

    # Control flow.

    def _start(self, block: str) -> None:
        self.frame.body.append(f"{block}:")
        self.frame.block = block

    def _branch(self, condition: Condition, if_true: str, if_false: str) -> None:
        test = self.typed(self.coerce(condition, BOOL))
        self.do(f"br {test}, label %{if_true}, label %{if_false}")

    def _continue_at(self, block: str) -> None:
        self.do(f"br label %{block}")
        self._start(block)

    @contextmanager
    def when(self, condition: Condition) -> Iterator[None]:
        """`with f.when(x < 0):` runs its block only if the condition holds."""
        then, after = self.module.fresh("b"), self.module.fresh("b")
        self._branch(condition, then, after)
        self._start(then)
        yield
        self._continue_at(after)

    def either(
        self, condition: Value
    ) -> tuple[AbstractContextManager[None], AbstractContextManager[None]]:
        """`then, otherwise = f.either(x < 0)`, followed by a `with` block for each."""
        return self.when(condition), self.when(~condition)

    @contextmanager
    def loop(self, start: Int, stop: Int, step: Int = 1) -> Iterator[Value]:
        """`with f.loop(0, n) as i:` counts upwards like `range`."""
        body, after, following = (self.module.fresh(prefix) for prefix in ("b", "b", "%v"))
        first, before = self.ref(self.coerce(start, I64)), self.frame.block
        self._branch(start < stop, body, after)
        self._start(body)
        latch = self.module.fresh("b")
        index = self.emit(I64, f"phi i64 [{first}, %{before}], [{following}, %{latch}]")
        yield index
        self._continue_at(latch)
        self.do(f"{following} = add nsw i64 {index.name}, {self.ref(self.coerce(step, I64))}")
        self._branch(Value(self, I64, following, self.frame) < stop, body, after)
        self._start(after)

    @contextmanager
    def forever(self) -> Iterator[Exit]:
        """`with f.forever() as leave:` repeats its block until a `leave.when(condition)` fires."""
        body, after = self.module.fresh("b"), self.module.fresh("b")
        self._continue_at(body)
        yield Exit(self, after)
        self.do(f"br label %{body}")
        self._start(after)

    def chunks(self, total: Int, size: int) -> Iterator[tuple[Int, Int]]:
        """`for start, count in f.chunks(n, lanes):` emits its block for whole chunks, in a loop,
        and once more for what remains. `count` is a Python integer unless `total` is not.
        """
        rest = total % size
        whole = total - rest
        if isinstance(whole, int) and whole == size:
            yield 0, size
        elif not isinstance(whole, int) or whole > 0:
            with self.loop(0, whole, size) as start:
                yield start, size
        if isinstance(rest, Value):
            with self.when(rest > 0):
                yield whole, rest
        elif rest:
            yield whole, rest

    @contextmanager
    def parallel(self, count: Int, worthwhile: Condition = True) -> Iterator[Value]:
        """`with f.parallel(n) as i:` is a loop whose iterations the pool's threads share.

        The block may use any value from outside. Each thread first takes its own contiguous share
        of the iterations, so loops that split the same data alike find it in their core's cache.
        Unless `worthwhile`, it is a plain loop: sharing costs about a microsecond.
        """
        is_short = isinstance(count, int) and count < 2
        if worthwhile is False or is_short or self.frame is not self._root:
            with self.loop(0, count) as index:
                yield index
            return
        name, threads = self.module.fresh("@body"), self.threads
        body = Frame(f"define internal void {name}(ptr %closure, i64 %begin, i64 %end)")
        self.frame, self.threads = body, self.const(I64, 1)
        with self.loop(Value(self, I64, "%begin", body), Value(self, I64, "%end", body)) as index:
            yield index
        self.do("ret void")
        self.frame, self.threads = self._root, threads
        closure = self._close_over(body)
        self.module.functions.append(body.text())
        function = Value(self, BYTES, name, None)
        threads = self.select(worthwhile, threads, 1)
        self.external_void(PARALLEL_FOR, threads, function, closure, self.coerce(count, I64))

    def closure(self, parameters: Sequence[Type], emit: Callable[..., None]) -> Closure:
        """A function whose code is `emit(self, *arguments)`, which may use values from outside."""
        if self.frame is not self._root:
            raise ValueError("cannot make a closure inside a parallel loop")
        name, threads = self.module.fresh("@closure"), self.threads
        listed = "".join(f", {type} %p{index}" for index, type in enumerate(parameters))
        body = Frame(f"define internal void {name}(ptr %closure{listed})")
        self.frame, self.threads = body, self.const(I64, 1)
        emit(self, *(Value(self, type, f"%p{i}", body) for i, type in enumerate(parameters)))
        self.do("ret void")
        self.frame, self.threads = self._root, threads
        captures = self._close_over(body)
        self.module.functions.append(body.text())
        return Closure(Value(self, BYTES, name, None), captures)

    def _close_over(self, body: Frame) -> Value:
        """Hands the outer values that `body` names to it, under the same names."""
        layout = "{" + ", ".join(type.ir for type in body.captures.values()) + "}"
        closure = self.module.fresh("%v")
        self.frame.entry.append(f"  {closure} = alloca {layout}")
        for index, (name, type) in enumerate(body.captures.items()):
            field = self.emit(BYTES, f"getelementptr {layout}, ptr {closure}, i32 0, i32 {index}")
            self.do(f"store {type} {name}, ptr {field.name}")
            body.entry.append(
                f"  {field.name} = getelementptr {layout}, ptr %closure, i32 0, i32 {index}"
            )
            body.entry.append(f"  {name} = load {type}, ptr {field.name}")
        return Value(self, BYTES, closure, self.frame)


class Exit:
    """The way out of a `forever` loop."""

    def __init__(self, builder: Builder, block: str) -> None:
        self._builder, self._block = builder, block

    def when(self, condition: Condition) -> None:
        stay = self._builder.module.fresh("b")
        self._builder._branch(condition, self._block, stay)
        self._builder._start(stay)
