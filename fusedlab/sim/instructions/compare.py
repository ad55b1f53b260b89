"""Comparisons."""

from collections.abc import Callable

import numpy as np

from fusedlab.sim.machine.decode import FLOATS, HALVES, INTEGERS, Op, Reader, Step, instruction
from fusedlab.sim.machine.threads import Threads
from fusedlab.sim.masks import Array
from fusedlab.sim.ptx import floats
from fusedlab.sim.ptx.syntax import DTYPES, UnsupportedError

TESTS: dict[str, Callable[[Array, Array], Array]] = {
    "eq": np.equal,
    "ne": lambda a, b: (a < b) | (a > b) if a.dtype.kind == "f" else a != b,
    **dict.fromkeys(["lt", "lo"], np.less),
    **dict.fromkeys(["le", "ls"], np.less_equal),
    **dict.fromkeys(["gt", "hi"], np.greater),
    **dict.fromkeys(["ge", "hs"], np.greater_equal),
    "equ": lambda a, b: ~((a < b) | (a > b)),
    "neu": np.not_equal,
    "ltu": lambda a, b: ~(a >= b),
    "leu": lambda a, b: ~(a > b),
    "gtu": lambda a, b: ~(a <= b),
    "geu": lambda a, b: ~(a < b),
    "num": lambda a, b: ~(np.isnan(a) | np.isnan(b)),
    "nan": lambda a, b: np.isnan(a) | np.isnan(b),
}
COMBINATIONS: dict[str, np.ufunc] = {"and": np.logical_and, "or": np.logical_or, "xor": np.logical_xor}


def _operand(op: Op, which: int, half: int | None) -> Reader:
    """An operand in a form that numpy can compare. `half` picks one of a packed pair."""
    read = op.read(which)
    if op.type not in HALVES and not op.has("ftz"):
        return read
    form, flushes = floats.format_of(op.type), op.has("ftz")

    def widened(t: Threads) -> Array:
        value = form.widen(read(t) if half is None else floats.halves(read(t))[half])
        return form.flush(value) if flushes else value

    return widened


def _outcome(op: Op, half: int | None = None, negated: bool = False) -> Reader:
    name, combination = op.option(*TESTS), op.option(*COMBINATIONS)
    if name is None:
        raise UnsupportedError("this comparison")
    test, a, b = TESTS[name], _operand(op, 1, half), _operand(op, 2, half)
    if combination:
        other = op.read(3, "pred")
        return lambda t: COMBINATIONS[combination](test(a(t), b(t)) ^ negated, other(t))
    return (lambda t: ~test(a(t), b(t))) if negated else lambda t: test(a(t), b(t))


@instruction("setp", types=INTEGERS | FLOATS | HALVES, counter="comparisons")
def set_predicate(op: Op) -> Step:
    """A second result is the opposite of the first, or for a packed pair that of the high half."""
    if op.type in INTEGERS and len(op.operands) == 3 and len(op.items(0)) == 1 and (name := op.option(*TESTS)):
        return op.compute(np.not_equal if name == "ne" else TESTS[name], result="pred")
    writers = [op.write(item, "pred") for item in op.items(0)]
    packed = op.type.endswith("x2")
    outcomes = [_outcome(op, half=i) if packed else _outcome(op, negated=i == 1) for i in range(len(writers))]
    if len(writers) == 1:
        write, outcome = writers[0], outcomes[0]
        return lambda t: write(t, outcome(t))

    def step(t: Threads) -> None:
        for write, value in zip(writers, [outcome(t) for outcome in outcomes], strict=True):
            write(t, value)

    return step


@instruction("set", types=INTEGERS | FLOATS | HALVES, counter="comparisons")
def set_value(op: Op) -> Step:
    """True is 1.0 as a float, and all ones as an integer."""
    target, packed = op.types[0], op.type.endswith("x2")
    bits = np.dtype(np.uint16 if packed else f"u{DTYPES[target].itemsize}")
    true = ~np.zeros((1, 1), bits) if target in INTEGERS else floats.format_of(target).narrow(np.ones((1, 1)))
    write = op.write(0, target)
    if packed:
        low, high = _outcome(op, 0), _outcome(op, 1)
        return lambda t: write(t, (high(t) * true).astype(np.uint32) << 16 | low(t) * true)
    outcome = _outcome(op)
    return lambda t: write(t, outcome(t) * true)


@instruction("slct")
def select_by_sign(op: Op) -> Step:
    chosen = op.types[0]
    return op.compute(lambda a, b, c: np.asarray(np.where(c >= 0, a, b)), chosen, chosen, result=chosen)


def _is_subnormal(value: Array) -> Array:
    return np.asarray((value != 0) & (np.abs(value) < np.finfo(value.dtype).smallest_normal))


PROPERTIES: dict[str, Callable[[Array], Array]] = {
    "finite": np.isfinite,
    "infinite": np.isinf,
    "number": lambda value: ~np.isnan(value),
    "notanumber": np.isnan,
    "normal": lambda value: np.isfinite(value) & ~_is_subnormal(value),  # PTX counts zero as normal
    "subnormal": _is_subnormal,
}


@instruction("testp", types=FLOATS, counter="comparisons")
def classify(op: Op) -> Step:
    name = op.option(*PROPERTIES)
    if name is None:
        raise UnsupportedError("this property")
    return op.compute(PROPERTIES[name], result="pred")
