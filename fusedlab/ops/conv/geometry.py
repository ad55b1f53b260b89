"""Python's side of library/conv/geometry.cuh."""

import ctypes
import math
from collections.abc import Sequence
from typing import NamedTuple

from fusedlab.ops.chain import cpp_type
from fusedlab.ops.shipped import Divisor, c_fields, ceil_div, checked_count, constants, round_up


class Axis(NamedTuple):
    taps: int
    stride: int
    dilation: int
    padding: int  # before the input
    spread: int = 1  # input dilation

    def transposed(self) -> "Axis":
        """The axis of the input gradient, whose taps are these in reverse."""
        return Axis(self.taps, self.spread, self.dilation, self.dilation * (self.taps - 1) - self.padding, self.stride)

    @property
    def slides(self) -> bool:
        """Whether neighbouring taps can share a window: see library/conv/window.cuh."""
        return self.spread == 1

    @property
    def has_centre(self) -> bool:
        """Whether one tap of each output reads the input at that output's own place."""
        return self.stride == self.spread == 1 and self.padding in range(0, self.taps * self.dilation, self.dilation)


class Layer(NamedTuple):
    """What a kernel knows at compile time. library/conv/wgmma_example.cu shows it as C++, and explains each field."""

    y: Axis
    x: Axis
    groups: int
    in_channels: int
    out_channels: int
    channels_last: bool
    padded: bool
    bias: bool = False
    adds_input: bool = False
    moments: bool = False
    before: str = ""
    after: str = ""

    @property
    def taps(self) -> int:
        return self.y.taps * self.x.taps

    @property
    def weights(self) -> int:
        return self.groups * self.out_channels * self.in_channels * self.taps

    @property
    def can_add_input(self) -> bool:
        """Whether a residual that is the input can be added to the sums as it passes under the centre tap."""
        in_one_row = self.y == Axis(1, 1, self.y.dilation, 0)
        return self.after.split()[:1] == ["add"] and self.groups == 1 and in_one_row and self.x.has_centre

    def transposed(self) -> "Layer":
        """The convolution that turns this one's output gradient into its input gradient."""
        padded = self.x.taps > 1 or self.x.stride > 1 or self.padded
        y, x = self.y.transposed(), self.x.transposed()
        return Layer(y, x, self.groups, self.out_channels, self.in_channels, self.channels_last, padded)

    def column_tiles(self, columns: int) -> int:
        return self.groups * ceil_div(self.out_channels, columns)

    def steps(self, channels: int, taps: int) -> int:
        return ceil_div(self.in_channels, channels) * self.taps // taps

    def definition(self) -> str:
        axes = "  using Y = Axis<{}, {}, {}, {}, {}>;\n  using X = Axis<{}, {}, {}, {}, {}>;\n".format(*self.y, *self.x)
        chains = f"  using Prologue = {cpp_type(self.before)};\n  using Epilogue = {cpp_type(self.after)};\n"
        numbers = {name: value for name, value in self._asdict().items() if isinstance(value, int)}
        return constants("Layer", numbers, axes + chains)


class Sizes(NamedTuple):
    """What a kernel learns at run time."""

    batch: int
    height: int
    width: int
    out_height: int
    out_width: int

    def transposed(self) -> "Sizes":
        return Sizes(self.batch, self.out_height, self.out_width, self.height, self.width)


class ConvShape(ctypes.Structure):
    _fields_ = (
        *c_fields(ctypes.c_int, "height", "width", "out_width", "positions"),
        *c_fields(Divisor, "out_height", "row_pitch"),
    )

    def __init__(self, sizes: Sizes, sliding: Axis | None = None) -> None:
        pitch = sizes.out_width
        if sliding and sliding.slides:  # a row spans the whole input row, and keeps its alignment
            step = 1 if sizes.width % 4 else 4 // math.gcd(4, sliding.stride)
            pitch = round_up(max(ceil_div(sizes.width, sliding.stride), pitch), step)
        checked_count(sizes.height * sizes.width)
        positions = checked_count(sizes.batch * sizes.out_height * pitch)
        divisors = Divisor(sizes.out_height), Divisor(pitch)
        super().__init__(sizes.height, sizes.width, sizes.out_width, positions, *divisors)


class WeightLayout(ctypes.Structure):
    _fields_ = c_fields(ctypes.c_longlong, "origin", "group", "out_channel", "in_channel", "tap_y", "tap_x")

    def __init__(self, layer: Layer, strides: Sequence[int], transposed: bool) -> None:
        """`strides` are those of a forward weight. With `transposed`, `layer` is that of its input gradient."""
        first, second, tap_y, tap_x = strides
        if transposed:
            last_tap = (layer.y.taps - 1) * tap_y + (layer.x.taps - 1) * tap_x
            super().__init__(last_tap, layer.in_channels * first, second, first, -tap_y, -tap_x)
        else:
            super().__init__(0, layer.out_channels * first, first, second, tap_y, tap_x)
