"""Loops over float64 arrays, written in Python and compiled by LLVM.

A routine runs once, as a function does under `jax.jit`: its arithmetic and the bodies of its loops are recorded, not
computed. Numba compiles the same loops through the same library, but takes seconds where this takes hundredths, and
that was most of a first fit.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import TypeAlias

from llvmlite import ir

INTEGER, REAL, POINTER = ir.IntType(64), ir.DoubleType(), ir.PointerType()
LANES = 8
"""The numbers in a vector. LLVM splits it on a processor whose own are narrower."""
_VECTOR = ir.VectorType(REAL, LANES)
Operand: TypeAlias = "Number | float"
_FAST = ("reassoc", "contract")
"""Sums may be reordered, so that they vectorise. NaN and infinity keep their meaning."""


def _value(operand: Operand) -> ir.Value:
    if isinstance(operand, Number):
        return operand.read()
    return INTEGER(operand) if isinstance(operand, int) else REAL(operand)


def _shuffled(emit: ir.IRBuilder, vector: ir.Value, places: list[int]) -> ir.Value:
    return emit.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), LANES)(places))


def _in_every_lane(emit: ir.IRBuilder, value: ir.Value) -> ir.Value:
    if value.type == _VECTOR:
        return value
    return _shuffled(emit, emit.insert_element(_VECTOR(None), value, INTEGER(0)), [0] * LANES)


def _operator(real: str, integer: str, reflected: bool = False) -> Callable[["Number", Operand], "Number"]:
    def apply(self: "Number", other: Operand) -> "Number":
        a, b = (_value(other), self.read()) if reflected else (self.read(), _value(other))
        emit = self.builder
        if a.type == INTEGER:
            return Number(emit, getattr(emit, integer)(a, b))
        if _VECTOR in (a.type, b.type):
            a, b = _in_every_lane(emit, a), _in_every_lane(emit, b)
        return Number(emit, getattr(emit, real)(a, b, flags=_FAST))

    return apply


class Number:
    """An int64, a float64 or a vector of them. Integers do not mix with the others in arithmetic."""

    def __init__(self, builder: ir.IRBuilder, value: ir.Value) -> None:
        self.builder, self._value = builder, value

    def read(self) -> ir.Value:
        return self._value

    __add__ = __radd__ = _operator("fadd", "add")
    __mul__ = __rmul__ = _operator("fmul", "mul")
    __sub__, __rsub__ = _operator("fsub", "sub"), _operator("fsub", "sub", reflected=True)
    __truediv__, __rtruediv__ = _operator("fdiv", "sdiv"), _operator("fdiv", "sdiv", reflected=True)
    __floordiv__ = __truediv__

    def total(self) -> "Number":
        """The sum of a vector's lanes."""
        emit, vector = self.builder, self.read()
        for half in range(LANES.bit_length() - 2, -1, -1):
            vector = emit.fadd(vector, _shuffled(emit, vector, [lane ^ (1 << half) for lane in range(LANES)]))
        return Number(emit, emit.extract_element(vector, INTEGER(0)))

    def __and__(self, other: Operand) -> "Number":
        return Number(self.builder, self.builder.and_(self.read(), _value(other)))

    def at_most(self, other: Operand) -> "Number":
        """Of two integers."""
        a, b = self.read(), _value(other)
        return Number(self.builder, self.builder.select(self.builder.icmp_signed("<", a, b), a, b))

    def integer(self) -> "Number":
        return Number(self.builder, self.builder.fptosi(self.read(), INTEGER))

    def _apply(self, intrinsic: str) -> "Number":
        function = self.builder.module.declare_intrinsic(intrinsic, [REAL])
        return Number(self.builder, self.builder.call(function, [self.read()]))

    def log(self) -> "Number":
        return self._apply("llvm.log")

    def sin(self) -> "Number":
        return self._apply("llvm.sin")

    def cos(self) -> "Number":
        return self._apply("llvm.cos")

    def sqrt(self) -> "Number":
        """Of a vector."""
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = self.builder.module.declare_intrinsic(f"llvm.sqrt.v{LANES}f64", fnty=kind)
        return Number(self.builder, self.builder.call(function, [self.read()]))

    def exp2(self) -> "Number":
        """2 to this power, which must not be positive. Unlike a call to the C library, it vectorises."""
        emit, least = self.builder, REAL(-1023)
        power = Number(emit, emit.select(emit.fcmp_ordered("<", self.read(), least), least, self.read()))
        whole = power._apply("llvm.rint")
        rest = power - whole
        # Taylor's series of 2^rest, to 5e-18. Estrin's scheme sums it in pairs, which do not wait for each other.
        terms = [Number(emit, REAL(math.log(2) ** order / math.factorial(order))) for order in range(14)]
        while len(terms) > 1:
            pairs = [rest * high + low for low, high in zip(terms[::2], terms[1::2], strict=False)]
            terms, rest = pairs + terms[2 * len(pairs) :], rest * rest
        # Adding 2^52 leaves the biased exponent in the lowest bits. That of `least` is 0, which makes the result 0.
        bits = emit.bitcast(emit.fadd(whole.read(), REAL(2**52 + 1023)), INTEGER)
        return Number(emit, emit.fmul(terms[0].read(), emit.bitcast(emit.shl(bits, INTEGER(52)), REAL)))


class Variable(Number):
    """A number that carries over from one turn of a loop to the next. Change it by `set` or `add`, never by `=`."""

    def __init__(self, builder: ir.IRBuilder, start: Operand) -> None:
        with builder.goto_entry_block():
            super().__init__(builder, builder.alloca(_value(start).type))
        self.set(start)

    def read(self) -> ir.Value:
        return self.builder.load(self._value)

    def set(self, value: Operand) -> None:
        self.builder.store(_value(value), self._value)

    def add(self, value: Operand) -> None:
        self.set(self + value)


class Buffer:
    """Memory in row-major order. `row` is the shape of what one step of the first index passes over."""

    def __init__(
        self, builder: ir.IRBuilder, pointer: ir.Value, row: tuple[int, ...] = (), item: ir.Type = REAL
    ) -> None:
        self.builder, self.pointer, self.row, self.item = builder, pointer, row, item

    def after(self, *index: Operand) -> "Buffer":
        """The same memory, from this index on."""
        offset = Number(self.builder, INTEGER(0))
        for axis, position in enumerate(index):
            offset = offset + position * math.prod(self.row[axis:])
        pointer = self.builder.gep(self.pointer, [offset.read()], inbounds=True, source_etype=self.item)
        return Buffer(self.builder, pointer, self.row[len(index) :], self.item)

    def _place(self, index: "Operand | tuple[Operand, ...]") -> ir.Value:
        return self.after(*(index if isinstance(index, tuple) else (index,))).pointer

    def __getitem__(self, index: "Operand | tuple[Operand, ...]") -> Number:
        return Number(self.builder, self.builder.load(self._place(index), typ=self.item))

    def __setitem__(self, index: "Operand | tuple[Operand, ...]", value: Operand) -> None:
        self.builder.store(_value(value), self._place(index))

    @property
    def lanes(self) -> "Lanes":
        return Lanes(self)

    def address(self) -> Number:
        return Number(self.builder, self.builder.ptrtoint(self.pointer, INTEGER))

    def follow(self, index: Operand, item: ir.Type = INTEGER, row: tuple[int, ...] = ()) -> "Buffer":
        """What the address at this index points to."""
        return Buffer(self.builder, self.builder.load(self._place(index), typ=POINTER), row, item)


class Lanes:
    """A buffer that is read and written a vector at a time, from any index on."""

    def __init__(self, buffer: Buffer) -> None:
        self.buffer, self.builder = buffer, buffer.builder

    def __getitem__(self, index: Operand) -> Number:
        return Number(self.builder, self.builder.load(self.buffer.after(index).pointer, typ=_VECTOR, align=8))

    def __setitem__(self, index: Operand, value: Number) -> None:
        self.builder.store(value.read(), self.buffer.after(index).pointer, align=8)


class Code:
    """A C function that takes one pointer and returns a null one."""

    def __init__(self) -> None:
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(POINTER, [POINTER]), "routine")
        entry, body = function.append_basic_block(), function.append_basic_block()
        self.builder = ir.IRBuilder(entry)
        self.builder.branch(body)
        self.builder.position_at_end(body)
        self.words = Buffer(self.builder, function.args[0], item=INTEGER)
        self.has_vectors = False
        """Whether it is written in vectors, so that LLVM need not spend time on making or unrolling them."""

    def variable(self, start: Operand) -> Variable:
        return Variable(self.builder, start)

    def lanes_variable(self) -> Variable:
        """A vector that starts at zero."""
        self.has_vectors = True
        return self.variable(Number(self.builder, _VECTOR(None)))

    def local(self, *shape: int, item: ir.Type = REAL) -> Buffer:
        """A small array on the stack, not cleared."""
        with self.builder.goto_entry_block():
            pointer = self.builder.alloca(item, math.prod(shape))
        pointer.type = POINTER
        return Buffer(self.builder, pointer, shape[1:], item)

    def range(self, stop: Operand, start: Operand = 0) -> Iterator[Number]:
        """Python runs the loop's body once; the compiled code runs it for each index."""
        emit, index = self.builder, self.variable(start)
        test, body, done = (emit.append_basic_block() for _ in range(3))
        emit.branch(test)
        emit.position_at_end(test)
        emit.cbranch(emit.icmp_signed("<", index.read(), _value(stop)), body, done)
        emit.position_at_end(body)
        yield index + 0
        index.add(1)
        emit.branch(test)
        emit.position_at_end(done)

    def pairs(self, size: Operand) -> Iterator[tuple[Number, Number]]:
        """A loop over the places in a square matrix."""
        return ((i, j) for i in self.range(size) for j in self.range(size))

    def when(self, left: Operand, relation: str, right: Operand) -> AbstractContextManager[None]:
        """A block that runs if two integers stand in this relation."""
        block: AbstractContextManager[None] = self.builder.if_then(
            self.builder.icmp_signed(relation, _value(left), _value(right))
        )
        return block

    def sum(self, count: Operand, term: Callable[[Number], Number]) -> Number:
        total = self.variable(0.0)
        for index in self.range(count):
            total.add(term(index))
        return Number(self.builder, total.read())

    def clear(self, buffer: Buffer, count: Operand) -> None:
        for index in self.range(count):
            Buffer(self.builder, buffer.pointer)[index] = 0.0

    def call(self, address: int, *arguments: "Buffer | Operand") -> None:
        """Call the C function at this address, for its effect alone."""
        values = [argument.pointer if isinstance(argument, Buffer) else _value(argument) for argument in arguments]
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in values])
        self.builder.call(self.builder.inttoptr(INTEGER(address), kind.as_pointer()), values)

    def leave(self) -> None:
        self.builder.ret(POINTER(None))

    def compile(self) -> tuple[int, object]:
        """The function's address, and the owner of its memory."""
        import llvmlite.binding as llvm  # LLVM is loaded only if a routine is needed.

        self.leave()
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        machine = llvm.Target.from_default_triple().create_target_machine(
            llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten(), jit=True
        )
        self.module.triple, self.module.data_layout = machine.triple, str(machine.target_data)
        module = llvm.parse_assembly(str(self.module))
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=3)
        options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = not self.has_vectors
        passes = llvm.create_pass_builder(machine, options)
        passes.getModulePassManager().run(module, passes)
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        return engine.get_function_address("routine"), engine
