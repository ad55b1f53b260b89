"""Floating-point arithmetic, in every format and rounding mode."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import reduce
from typing import Any

import numpy as np

from fusedlab.sim.machine.decode import FLOATS, HALVES, Op, Step, instruction
from fusedlab.sim.masks import Array, least
from fusedlab.sim.ptx import floats
from fusedlab.sim.ptx.syntax import UnsupportedError

Function = Callable[..., Array]
NEAREST: dict[str, Function] = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "div": np.divide}
NEAREST |= {"sqrt": np.sqrt, "rcp": np.reciprocal}

# On rational numbers: a value with the sign of the exact result less `r`.
REMAINDERS: dict[str, Callable[..., Any]] = {
    "add": lambda r, a, b: a + b - r,
    "sub": lambda r, a, b: a - b - r,
    "mul": lambda r, a, b: a * b - r,
    "div": lambda r, a, b: a / b - r if b else 0,
    "fma": lambda r, a, b, c: a * b + c - r,
    "sqrt": lambda r, a: a - r * r if a > 0 else 0,
    "rcp": lambda r, a: 1 / a - r if a else 0,
}
# For formats so narrow that a product is exact in float64. Their quotients and roots are never wrongly rounded twice.
IN_FLOAT64: dict[str, Function] = NEAREST | {
    "add": floats.odd_sum,
    "sub": lambda a, b: floats.odd_sum(a, -b),
    "fma": lambda a, b, c: floats.odd_sum(a * b, c),
}


def in_float64(op: Op, function: Function, mode: str = "rn") -> Step:
    """The step that widens its operands, applies `function` and rounds, heeding .ftz, .sat and .relu."""
    form, flushes, saturates, rectifies = floats.format_of(op.type), op.has("ftz"), op.has("sat"), op.has("relu")

    def apply(*operands: Array) -> Array:
        values = map(form.widen, operands)
        result = form.round(function(*(map(form.flush, values) if flushes else values)), mode)
        if saturates:
            result = np.where(result > 0, np.minimum(result, 1), 0)
        if rectifies:
            result = np.where(result <= 0, 0, result)
        return form.narrow(form.flush(result) if flushes else result)

    return op.compute(floats.for_each_half(apply) if op.type.endswith("x2") else apply)


@instruction(*NEAREST, "fma", "mad", types=FLOATS | HALVES)
def arithmetic(op: Op) -> Step:
    name, mode = op.name.replace("mad", "fma"), op.option(*floats.MODES) or "rn"
    op.has("full")
    if op.has("approx") and name == "div":  # a product with the reciprocal, which flushes to zero
        return in_float64(op, lambda a, b: np.where(np.abs(b) > 2.0**126, a * np.copysign(0, b), a / b))
    if op.has("approx") and op.type == "f64":
        return in_float64(op, lambda a: _upper_word(1 / _upper_word(a)))
    if op.type == "f64" and op.has("ftz", "sat"):
        raise UnsupportedError("a modifier that is for narrower types")
    nearest = NEAREST.get(name) or (_fma64 if op.type == "f64" else _fma32)
    if op.type in FLOATS and mode == "rn" and not op.has("ftz", "sat"):
        return op.compute(nearest)
    function = _directed64(name, nearest, mode) if op.type == "f64" else IN_FLOAT64[name]
    if mode == "rm" and name in ("add", "sub", "fma"):
        function = _cancelling_downwards(name, function)
    return in_float64(op, function, mode)


def _upper_word(value: Array) -> Array:
    return np.asarray(value.view(np.uint64) >> 32 << 32).view(np.float64)


def _fma32(a: Array, b: Array, c: Array) -> Array:
    product = np.multiply(a, b, dtype=np.float64)
    total = product + c
    # Rounding twice goes wrong only from halfway between two floats. There the low 29 bits are a one and then zeros,
    # or else the result underflows.
    if least(total.ravel().view(np.int32) << 3) != -(2**31):
        try:
            with np.errstate(under="raise"):
                return np.asarray(total, np.float32)
        except FloatingPointError:
            pass
    return floats.odd_sum(product, c.astype(np.float64)).astype(np.float32)


def _fma64(a: Array, b: Array, c: Array) -> Array:
    """Boldo and Melquiond's emulation, with rational numbers for the few values whose parts leave the range."""
    a, b, c = np.broadcast_arrays(a, b, c)
    product, product_lost = floats.two_product(a, b)
    total, sum_lost = floats.two_sum(c, product)
    rest = floats.odd_sum(product_lost, sum_lost)
    proper = np.isfinite(a) & np.isfinite(b) & (a != 0) & (b != 0)
    result = np.where(proper, np.where(np.isfinite(c), total + rest, c), total)
    extreme = proper & np.isfinite(c) & (~np.isfinite(result) | (np.abs(product) < 2.0**-900))
    for place in zip(*np.nonzero(extreme), strict=True):
        exact = Fraction(a[place]) * Fraction(b[place]) + Fraction(c[place])
        fits = abs(exact) < 2**1024 - 2**970
        result[place] = float(exact) if fits else math.inf if exact > 0 else -math.inf
    return result


def _directed64(name: str, nearest: Function, mode: str) -> Function:
    """numpy has nothing wider than float64 on every system, so these rare forms go element by element."""

    def sign_of_loss(result: float, *operands: float) -> int:
        if math.isnan(result) or not all(map(math.isfinite, operands)):
            return 0
        rounded = Fraction(result) if math.isfinite(result) else int(math.copysign(1, result)) * 2**4000
        lost = REMAINDERS[name](rounded, *map(Fraction, operands))
        return int(lost > 0) - int(lost < 0)

    def function(*operands: Array) -> Array:
        result = nearest(*operands)
        return floats.directed(result, np.vectorize(sign_of_loss)(result, *operands), mode)

    return function


def _cancelling_downwards(name: str, function: Function) -> Function:
    """When rounding down, a sum is +0 only if both of its terms are."""

    def signed(*operands: Array) -> Array:
        *factors, last = operands
        negative = np.signbit(reduce(np.multiply, factors)) | np.signbit(-last if name == "sub" else last)
        result = function(*operands)
        return np.where((result == 0) & negative, -0.0, result)

    return signed


@instruction("neg", "abs", types=FLOATS | HALVES)
def sign(op: Op) -> Step:
    function = np.negative if op.name == "neg" else np.abs
    return op.compute(function) if op.type in FLOATS and not op.has("ftz") else in_float64(op, function)


@instruction("copysign", types=FLOATS)
def copy_sign(op: Op) -> Step:
    return op.compute(lambda sign, value: np.copysign(value, sign))


@instruction("min", "max", types=FLOATS | HALVES)
def extreme(op: Op) -> Step:
    """A NaN loses to a number unless the opcode has .NaN, and -0 is less than +0."""
    keeping_nan, dropping_nan = (np.minimum, np.fmin) if op.name == "min" else (np.maximum, np.fmax)
    choose = keeping_nan if op.has("NaN") else dropping_nan
    merge = np.bitwise_or if op.name == "min" else np.bitwise_and

    def function(a: Array, b: Array) -> Array:
        bits, equal = f"u{a.itemsize}", a == b
        if not equal.any():
            return np.asarray(choose(a, b))
        return np.where(equal, merge(a.view(bits), b.view(bits)).view(a.dtype), choose(a, b))

    def of_magnitudes(a: Array, b: Array) -> Array:
        magnitude = function(np.abs(a), np.abs(b))
        return np.where((np.signbit(a) ^ np.signbit(b)) & ~np.isnan(magnitude), -magnitude, magnitude)

    chosen = of_magnitudes if op.has("xorsign") and op.has("abs") else function
    return op.compute(chosen) if op.type in FLOATS and not op.has("ftz") else in_float64(op, chosen)


APPROXIMATED: dict[str, Function] = {"sin": np.sin, "cos": np.cos, "lg2": np.log2, "ex2": np.exp2, "tanh": np.tanh}
APPROXIMATED["rsqrt"] = lambda value: 1 / np.sqrt(value)


@instruction(*APPROXIMATED, types=FLOATS | HALVES)
def approximation(op: Op) -> Step:
    """PTX bounds the error of these and leaves their bits open, so the nearest value is as right as a GPU's."""
    op.has("approx")
    if op.type == "f64" and op.has("ftz"):
        return in_float64(op, lambda value: _upper_word(APPROXIMATED[op.name](_upper_word(value))))
    return in_float64(op, APPROXIMATED[op.name])
