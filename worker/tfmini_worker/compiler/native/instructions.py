"""Straight-line instructions: arithmetic, conversions, vector shuffles and memory access.

No instruction carries a fast-math or no-wrap flag, so results agree with NumPy's.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import overload

from tfmini_worker.compiler.native.emitter import Frame, Module
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import BOOL, F64, I32, I64, U8, Type
from tfmini_worker.compiler.native.values import Condition, Int, Operand, Value

# symbol: the instruction for floats, for signed integers, and for all else
_ARITHMETIC = {
    "+": ("fadd", "add", "add"),
    "-": ("fsub", "sub", "sub"),
    "*": ("fmul", "mul", "mul"),
    "/": ("fdiv", None, None),
    "//": (None, "sdiv", "udiv"),
    "%": ("frem", "srem", "urem"),
    "&": (None, "and", "and"),
    "|": (None, "or", "or"),
    "^": (None, "xor", "xor"),
    "<<": (None, "shl", "shl"),
    ">>": (None, "ashr", "lshr"),
}
_COMPARISONS = {
    "<": ("fcmp olt", "icmp slt", "icmp ult"),
    "<=": ("fcmp ole", "icmp sle", "icmp ule"),
    ">": ("fcmp ogt", "icmp sgt", "icmp ugt"),
    ">=": ("fcmp oge", "icmp sge", "icmp uge"),
    "==": ("fcmp oeq", "icmp eq", "icmp eq"),
    "!=": ("fcmp une", "icmp ne", "icmp ne"),
}
_RIGHT_IDENTITY = {"+": 0, "-": 0, "*": 1, "//": 1}


def _column(type: Type) -> int:
    return {"float": 0, "int": 1}.get(type.kind, 2)


class Instructions:
    """The part of `Builder` that needs no control flow."""

    def __init__(self, target: Target, frame: Frame) -> None:
        self.target, self.frame = target, frame
        self.module = Module(target)

    # Raw access, for instructions that have no method here.

    def emit(self, type: Type, instruction: str) -> Value:
        """Appends an instruction that has a result. Spell its operands with `ref` or `typed`."""
        name = self.module.fresh("%v")
        self.frame.body.append(f"  {name} = {instruction}")
        return Value(self, type, name, self.frame)

    def do(self, instruction: str) -> None:
        """Appends an instruction that has no result."""
        self.frame.body.append(f"  {instruction}")

    def ref(self, value: Value) -> str:
        """The name of `value` here. A parallel body captures the outer values that it names."""
        if value.frame is not None and value.frame is not self.frame:
            if value.builder is not self:
                raise ValueError(f"{value} belongs to another kernel; pass it as an argument")
            self.frame.captures[value.name] = value.type
        return value.name

    def typed(self, value: Value) -> str:
        return f"{value.type.ir} {self.ref(value)}"

    def external(self, name: str, returns: Type, *arguments: Value) -> Value:
        """Calls an intrinsic or a C library function by its full name."""
        return self.emit(returns, self._call_text(name, returns, arguments))

    def external_void(self, name: str, *arguments: Value) -> None:
        self.do(self._call_text(name, None, arguments))

    def _call_text(self, name: str, returns: Type | None, arguments: Sequence[Value]) -> str:
        self.module.declare(name, returns, [each.type for each in arguments])
        return f"call {returns or 'void'} @{name}({', '.join(map(self.typed, arguments))})"

    # Constants and arithmetic.

    def const(self, type: Type, number: float) -> Value:
        """`number` in every lane."""
        return Value(self, type, type.literal(number), None)

    def const_vector(self, element: Type, numbers: Sequence[float]) -> Value:
        if len(numbers) == 1:
            return self.const(element, numbers[0])
        lanes = ", ".join(f"{element.ir} {element.literal(number)}" for number in numbers)
        return Value(self, element.vector(len(numbers)), f"<{lanes}>", None)

    def coerce(self, operand: Operand, type: Type) -> Value:
        """Makes a constant of a Python number and spreads a scalar. It never converts."""
        if not isinstance(operand, Value):
            return self.const(type, operand)
        value = self.splat(operand, type.lanes) if operand.type.lanes == 1 else operand
        if value.type.ir != type.ir:
            raise TypeError(f"expected {type}, got {operand.type}; use `cast`")
        return value

    def unify(self, *operands: Operand) -> list[Value]:
        """Gives operands one type; among Python numbers alone that is I64 or F64."""
        types = [each.type for each in operands if isinstance(each, Value)]
        if not types:
            types = [F64 if any(isinstance(each, float) for each in operands) else I64]
        common = types[0].vector(max(each.lanes for each in types))
        return [self.coerce(each, common) for each in operands]

    def arithmetic(self, symbol: str, left: Operand, right: Operand) -> Value:
        """What the operators of `Value` do. Adding to a pointer moves it by whole elements."""
        if isinstance(left, Value) and not left.type.is_float:
            if not isinstance(right, Value) and _RIGHT_IDENTITY.get(symbol) == right:
                return left
            if left.type.kind == "pointer" and symbol in ("+", "-"):
                return self._advance(left, right if symbol == "+" else -right)
        x, y = self.unify(left, right)
        instruction = _ARITHMETIC[symbol][_column(x.type)]
        if instruction is None:
            raise TypeError(f"{x.type} has no operator {symbol}")
        return self.emit(x.type, f"{instruction} {self.typed(x)}, {self.ref(y)}")

    def _advance(self, pointer: Value, offset: Operand) -> Value:
        offset = self.cast(offset, I64) if isinstance(offset, Value) else self.const(I64, offset)
        element = U8 if pointer.type.element == BOOL else pointer.type.element
        return self.emit(
            pointer.type.vector(max(offset.type.lanes, pointer.type.lanes)),
            f"getelementptr {element}, {self.typed(pointer)}, {self.typed(offset)}",
        )

    def compare(self, symbol: str, left: Operand, right: Operand) -> Value:
        """As in NumPy, only `!=` holds for NaN."""
        x, y = self.unify(left, right)
        instruction = _COMPARISONS[symbol][_column(x.type)]
        return self.emit(BOOL.vector(x.type.lanes), f"{instruction} {self.typed(x)}, {self.ref(y)}")

    def select(self, condition: Condition, if_true: Operand, if_false: Operand) -> Value:
        x, y = self.unify(if_true, if_false)
        if not isinstance(condition, Value):
            return x if condition else y
        x, y = (
            self.coerce(v, v.type.vector(max(v.type.lanes, condition.type.lanes))) for v in (x, y)
        )
        return self.emit(
            x.type, f"select {self.typed(condition)}, {self.typed(x)}, {self.typed(y)}"
        )

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        """An intrinsic whose operands and result share a type, such as `sqrt` or `copysign`."""
        values = self.unify(*operands)
        return self.external(f"llvm.{name}.{values[0].type.suffix}", values[0].type, *values)

    def fma(self, x: Operand, y: Operand, addend: Operand) -> Value:
        """`x * y + addend`, fused where the CPU can."""
        return self.intrinsic("fmuladd", x, y, addend)

    @overload
    def min(self, x: Value, y: Int) -> Value: ...
    @overload
    def min(self, x: Int, y: Int) -> Int: ...
    def min(self, x: Int, y: Int) -> Int:
        """The lesser of two integers."""
        if isinstance(x, Value) or isinstance(y, Value):
            return self.select(x < y, x, y)
        return min(x, y)

    @overload
    def max(self, x: Value, y: Int) -> Value: ...
    @overload
    def max(self, x: Int, y: Int) -> Int: ...
    def max(self, x: Int, y: Int) -> Int:
        """The greater of two integers."""
        if isinstance(x, Value) or isinstance(y, Value):
            return self.select(x > y, x, y)
        return max(x, y)

    # Conversions.

    def cast(self, value: Value, element: Type) -> Value:
        """Converts each lane as C does. A float that does not fit gives some fixed integer."""
        source, result = value.type, element.vector(value.type.lanes)
        if source.ir == result.ir:
            return Value(self, result, value.name, value.frame)
        if result.kind == "bool":
            return value.ne(0)
        if "pointer" in (source.kind, result.kind):
            instruction = "ptrtoint" if source.kind == "pointer" else "inttoptr"
        elif source.is_float and result.is_float:
            instruction = "fpext" if source.bits < result.bits else "fptrunc"
        elif source.is_float:
            instruction = "fptosi" if result.kind == "int" else "fptoui"
            poisonous = self.emit(result, f"{instruction} {self.typed(value)} to {result}")
            return self.emit(result, f"freeze {self.typed(poisonous)}")
        elif result.is_float:
            instruction = "sitofp" if source.kind == "int" else "uitofp"
        elif source.bits > result.bits:
            instruction = "trunc"
        else:
            instruction = "sext" if source.kind == "int" else "zext"
        return self.emit(result, f"{instruction} {self.typed(value)} to {result}")

    def bitcast(self, value: Value, element: Type) -> Value:
        """The same bits as lanes of `element`."""
        result = element.vector(value.type.lanes * value.type.bits // element.bits)
        return self.emit(result, f"bitcast {self.typed(value)} to {result}")

    # Vectors.

    def splat(self, scalar: Value, lanes: int) -> Value:
        if lanes == 1:
            return scalar
        return self.shuffle(
            self.insert(self._poison(scalar.type.vector(lanes)), 0, scalar), [0] * lanes
        )

    def _poison(self, type: Type) -> Value:
        return Value(self, type, "poison", None)

    def insert(self, vector: Value, lane: Int, scalar: Value) -> Value:
        if vector.type.lanes == 1:
            return scalar
        operands = (vector, scalar, self.coerce(lane, I64))
        return self.emit(vector.type, f"insertelement {', '.join(map(self.typed, operands))}")

    def extract(self, vector: Value, lane: Int) -> Value:
        if vector.type.lanes == 1:
            return vector
        index = self.typed(self.coerce(lane, I64))
        return self.emit(vector.type.scalar, f"extractelement {self.typed(vector)}, {index}")

    def shuffle(self, first: Value, lanes: Sequence[int], second: Value | None = None) -> Value:
        """Picks `lanes` from those of `first` followed by those of `second`."""
        if len(lanes) == 1:
            source = first if second is None or lanes[0] < first.type.lanes else second
            return self.extract(source, lanes[0] % first.type.lanes)
        if first.type.lanes == 1:
            pair = self.splat(first, 2)
            return self.shuffle(pair if second is None else self.insert(pair, 1, second), lanes)
        other = self._poison(first.type) if second is None else second
        operands = ", ".join(map(self.typed, (first, other, self.const_vector(I32, lanes))))
        return self.emit(first.type.vector(len(lanes)), f"shufflevector {operands}")

    def sum_lanes(self, vector: Value) -> Value:
        """Adds halves until one lane is left. The number of lanes must be a power of two."""
        while (half := vector.type.lanes // 2) > 0:
            vector = self.shuffle(vector, range(half)) + self.shuffle(vector, range(half, 2 * half))
        return vector

    def any_lane(self, mask: Value) -> Value:
        if mask.type.lanes == 1:
            return mask
        return self.external(f"llvm.vector.reduce.or.{mask.type.suffix}", BOOL, mask)

    def first_lanes(self, count: Int, lanes: int) -> Value:
        """A mask of the lanes below `count`."""
        if not isinstance(count, Value):
            return self.const_vector(BOOL, [lane < count for lane in range(lanes)])
        return self.const_vector(I32, range(lanes)) < self.cast(self.min(count, lanes), I32)

    # Memory. Nothing needs more alignment than one element has.

    def load(self, pointer: Value, lanes: int = 1, count: Int | None = None) -> Value:
        """Loads `lanes` elements. With `count`, only that many are touched, and the rest are 0."""
        type = pointer.type.element.vector(lanes)
        if type.kind == "bool":
            return self.load(self.cast(pointer, U8.pointer), lanes, count).ne(0)
        if count is None or (isinstance(count, int) and count >= lanes):
            return self.emit(type, f"load {type}, {self.typed(pointer)}, align {type.size}")
        if isinstance(count, int):
            if count <= 0:
                return self.const(type, 0)
            if count.bit_count() == 1 or not self.target.has_masks or type.size < 4:
                part = self.load(pointer, count)
                picks = [min(lane, count) for lane in range(lanes)]
                return self.shuffle(part, picks, self.const(part.type, 0))
        wide = type.vector(max(lanes, 2))
        mask = self.first_lanes(self.min(count, 1) if lanes == 1 else count, wide.lanes)
        arguments = (pointer, self.const(I32, type.size), mask, self.const(wide, 0))
        loaded = self.external(f"llvm.masked.load.{wide.suffix}.p0", wide, *arguments)
        return self.extract(loaded, 0) if lanes == 1 else loaded

    def store(self, value: Operand, pointer: Value, count: Int | None = None) -> None:
        """Stores every lane of `value`, or only the first `count`."""
        lanes = value.type.lanes if isinstance(value, Value) else 1
        value = self.coerce(value, pointer.type.element.vector(lanes))
        if value.type.kind == "bool":
            value = self.cast(value, U8)
        if isinstance(count, Value):
            if lanes == 1:
                value, count = self.splat(value, 2), self.min(count, 1)
            mask = self.first_lanes(count, value.type.lanes)
            name = f"llvm.masked.store.{value.type.suffix}.p0"
            self.external_void(name, value, pointer, self.const(I32, value.type.size), mask)
        elif count is None or count > 0:
            if count is not None and count < lanes:  # narrower stores beat a masked one on AMD
                value = self.shuffle(value, range(count))
            self.do(f"store {self.typed(value)}, {self.typed(pointer)}, align {value.type.size}")

    def copy(self, destination: Value, source: Value, count: Int) -> None:
        """Copies `count` elements between ranges that do not overlap."""
        size = self.coerce(count * destination.type.element.size, I64)
        self.external_void("llvm.memcpy.p0.p0.i64", destination, source, size, self.const(BOOL, 0))

    def clear(self, pointer: Value, count: Int) -> None:
        """Sets `count` elements to zero."""
        size = self.coerce(count * pointer.type.element.size, I64)
        zero, volatile = self.const(U8, 0), self.const(BOOL, 0)
        self.external_void("llvm.memset.p0.i64", pointer, zero, size, volatile)

    def prefetch(self, pointer: Value) -> None:
        """Hints that `pointer` will be read soon. It need not be valid."""
        read, keep, data = (self.const(I32, number) for number in (0, 3, 1))
        self.external_void("llvm.prefetch.p0", pointer, read, keep, data)

    def atomic_load(self, pointer: Value) -> Value:
        """Reads an integer that another thread may write, such as a cancel flag."""
        type = pointer.type.element
        return self.emit(
            type, f"load atomic {type}, {self.typed(pointer)} seq_cst, align {type.size}"
        )

    def atomic_store(self, value: Operand, pointer: Value, order: str = "seq_cst") -> None:
        value = self.coerce(value, pointer.type.element)
        operands = f"{self.typed(value)}, {self.typed(pointer)}"
        self.do(f"store atomic {operands} {order}, align {value.type.size}")

    def atomic(self, operation: str, pointer: Value, operand: Operand) -> Value:
        """Applies `add`, `min`, `max`, `or`, `xchg`... in place, and returns the old value."""
        value = self.coerce(operand, pointer.type.element)
        operands = f"{self.typed(pointer)}, {self.typed(value)}"
        return self.emit(value.type, f"atomicrmw {operation} {operands} seq_cst")

    def compare_and_swap(self, pointer: Value, expected: Operand, new: Operand) -> Value:
        """Stores `new` if `expected` is there, and returns whether it was."""
        old, new = (self.coerce(each, pointer.type.element) for each in (expected, new))
        operands = ", ".join(map(self.typed, (pointer, old, new)))
        pair = self.emit(old.type, f"cmpxchg {operands} seq_cst seq_cst")
        return self.emit(BOOL, f"extractvalue {{{old.type}, i1}} {pair.name}, 1")
