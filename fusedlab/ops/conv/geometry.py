"""Python's side of library/conv/geometry.cuh."""

import ctypes
import math
from collections.abc import Sequence
from typing import NamedTuple

from fusedlab.ops.chain import cpp_type
from fusedlab.ops.shipped import Divisor, c_fields, ceil_div, checked_count, constants, round_up

_MOST_SPARE = 1.125  # a row's positions with its padding, over those without


class Phases(NamedTuple):
    """Some phases of a stride. Phase p of output q belongs at q * stride + first + p * spacing of dx."""

    forward: "Axis"
    count: int  # type: ignore[assignment]
    spacing: int
    first: int
    whole: bool = False  # whether they are all its phases in order, and the gradient holds a whole number of strides


class Axis(NamedTuple):
    taps: int
    stride: int
    dilation: int
    padding: int  # before the input
    phases: Phases | None = None  # of the strided layer whose input gradient this is

    def transposed(self) -> "Axis":
        """At a stride of 1, the axis of the input gradient, whose taps are these in reverse."""
        return Axis(self.taps, 1, self.dilation, self.dilation * (self.taps - 1) - self.padding)

    def overhangs(self, size: int, outputs: int) -> bool:
        """Whether a tap falls outside the input."""
        return self.padding > 0 or (outputs - 1) * self.stride + (self.taps - 1) * self.dilation - self.padding >= size

    @property
    def has_centre(self) -> bool:
        """Whether one tap of each output reads the input at that output's own place."""
        return self.stride == 1 and self.padding in range(0, self.taps * self.dilation, self.dilation)

    def cpp_type(self) -> str:
        if self.phases is None:
            return f"Axis<{self.taps}, {self.stride}, {self.dilation}, {self.padding}>"
        forward, count, spacing, first, whole = self.phases
        phases = f"{forward.cpp_type()}, {count}, {spacing}, {first}, {str(whole).lower()}"
        return f"PhasedAxis<{self.taps}, {self.dilation}, {self.padding}, {phases}>"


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
    def is_strided(self) -> bool:
        return self.y.stride > 1 or self.x.stride > 1

    @property
    def is_pointwise(self) -> bool:
        """Whether each output reads only the input at its own place."""
        return self.taps == 1 and not self.is_strided and not self.padded

    @property
    def is_stem(self) -> bool:
        """Whether its few input channels are staged as they are, not padded to 8. Four that come last are a vector."""
        return self.in_channels < 8 and not (self.channels_last and self.in_channels == 4)

    @property
    def can_add_input(self) -> bool:
        """Whether a residual that is the input can be added to the sums as it passes under the centre tap."""
        passes = self.y == Axis(1, 1, self.y.dilation, 0) and self.x.has_centre and not self.is_stem
        return self.after.split()[:1] == ["add"] and self.groups == 1 and passes

    def transposed(self) -> "Layer":
        """At a stride of 1, the convolution that turns this one's output gradient into its input gradient."""
        padded = self.taps > 1 or self.padded
        y, x = self.y.transposed(), self.x.transposed()
        return Layer(y, x, self.groups, self.out_channels, self.in_channels, self.channels_last, padded)

    def column_tiles(self, columns: int) -> int:
        return self.groups * ceil_div(self.out_channels, columns)

    def steps(self, channels: int, taps: int) -> int:
        return ceil_div(self.in_channels, channels) * self.y.taps * ceil_div(self.x.taps, taps)

    def definition(self) -> str:
        axes = f"  using Y = {self.y.cpp_type()};\n  using X = {self.x.cpp_type()};\n"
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
    dx_height: int = 0  # of the input gradient that a layer with phases fills
    dx_width: int = 0

    def transposed(self) -> "Sizes":
        return Sizes(self.batch, self.out_height, self.out_width, self.height, self.width)

    def seen_by(self, layer: Layer) -> "Sizes":
        """To a pointwise layer an image is one long row, which may be copied in vectors whatever its width."""
        plane = self.height * self.width
        return Sizes(self.batch, 1, plane, 1, plane) if layer.is_pointwise and not layer.x.phases else self


class ConvShape(ctypes.Structure):
    _fields_ = (
        *c_fields(ctypes.c_int, "height", "width", "out_width", "positions"),
        *c_fields(Divisor, "out_height", "row_pitch"),
        *c_fields(ctypes.c_int, "dx_height", "dx_width"),
    )

    def __init__(self, sizes: Sizes, sliding: Axis | None = None, zeros: bool = False) -> None:
        """With `zeros`, a long row gets spare positions for its padding, so that the taps need no masks."""
        pitch = sizes.out_width
        if sliding:  # a row spans the whole input row, and keeps its alignment
            step = 1 if sizes.width % 4 else 4 // math.gcd(4, sliding.stride)
            pitch = round_up(max(ceil_div(sizes.width, sliding.stride), pitch), step)
            span = (sizes.out_width - 1) * sliding.stride + (sliding.taps - 1) * sliding.dilation + 1
            padded = ceil_div(max(sizes.width + sliding.padding, span - sliding.padding), sliding.stride)
            if zeros and pitch < round_up(padded, 4) <= _MOST_SPARE * pitch:
                pitch = round_up(padded, 4)
        checked_count(max(sizes.height * sizes.width, sizes.dx_height * sizes.dx_width))
        positions = checked_count(sizes.batch * sizes.out_height * pitch)
        divisors = Divisor(sizes.out_height), Divisor(pitch)
        super().__init__(
            sizes.height, sizes.width, sizes.out_width, positions, *divisors, sizes.dx_height, sizes.dx_width
        )


class WeightLayout(ctypes.Structure):
    _fields_ = c_fields(ctypes.c_longlong, "origin", "group", "out_channel", "in_channel", "tap_y", "tap_x")

    def __init__(self, layer: Layer, strides: Sequence[int], transposed: bool) -> None:
        """`strides` are those of a forward weight. With `transposed`, `layer` is that of its input gradient."""
        first, second, tap_y, tap_x = strides
        if layer.x.phases:  # the kernel finds each phase's taps
            super().__init__(0, layer.in_channels * first, second, first, tap_y, tap_x)
        elif transposed:
            last_tap = (layer.y.taps - 1) * tap_y + (layer.x.taps - 1) * tap_x
            super().__init__(last_tap, layer.in_channels * first, second, first, -tap_y, -tap_x)
        else:
            super().__init__(0, layer.out_channels * first, first, second, tap_y, tap_x)
