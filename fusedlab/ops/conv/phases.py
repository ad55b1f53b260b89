"""Cuts a strided layer's input gradient into convolutions with a stride of 1: see library/conv/phases.cuh.

Phases that share a product read dy once and fill whole sectors of dx, but those with fewer taps multiply zeros.
"""

import itertools
import math
from typing import NamedTuple

from fusedlab.ops.conv.geometry import Axis, Layer, Phases, Sizes

_FEWEST_COLUMNS = 64  # a narrower product takes as long
# In the time of a multiply-add on the tensor cores:
_LAUNCH_COST = 1.5e9  # with its packing and its last, thin wave
_CLEARING_COST = 200  # of a float


class Cut(NamedTuple):
    products: list[tuple[Layer, Sizes]]
    covers: bool  # whether they write all of dx. Else it is zeroed first


def multiplies_zeros(products: list[tuple[Layer, Sizes]]) -> bool:
    """Whether some phase lacks a tap of its product's filter."""
    return any(_lacks_taps(axis) for part, _ in products for axis in (part.y, part.x))


def _lacks_taps(axis: Axis) -> bool:
    assert axis.phases
    forward, count, spacing, first, _ = axis.phases
    sources = (tap * axis.dilation - axis.padding for tap in range(axis.taps))
    reaches = {first + phase * spacing - source * forward.stride for source in sources for phase in range(count)}
    return not reaches <= {tap * forward.dilation - forward.padding for tap in range(forward.taps)}


def cut(layer: Layer, sizes: Sizes) -> Cut:
    """The cheapest way. With the channels first, the phases along x stay together: they share every sector."""
    along_y = [_together(layer.y, sizes.height), _apart(layer.y)]
    along_x = [_together(layer.x, sizes.width), _apart(layer.x)][: 1 + layer.channels_last]

    def cut_of(ys: list[Phases], xs: list[Phases]) -> Cut:
        products = [_product(layer, sizes, y, x) for y, x in itertools.product(ys, xs)]
        phases = sum(y.count for y in ys) * sum(x.count for x in xs)
        reached = [(part, size) for part, size in products if size.out_height > 0 and size.out_width > 0]
        return Cut(reached, phases == layer.y.stride * layer.x.stride)

    def cost(way: Cut) -> float:
        floats = sizes.batch * layer.groups * layer.in_channels * sizes.height * sizes.width
        clearing = 0 if way.covers else _CLEARING_COST * floats + _LAUNCH_COST / 2
        return clearing + sum(_multiply_adds(*product) + _LAUNCH_COST for product in way.products)

    return min(itertools.starmap(cut_of, itertools.product(along_y, along_x)), key=cost)


def _multiply_adds(layer: Layer, sizes: Sizes) -> int:
    columns = layer.groups * max(layer.out_channels, _FEWEST_COLUMNS)
    return sizes.batch * sizes.out_height * sizes.out_width * layer.in_channels * layer.taps * columns


def _together(axis: Axis, size: int) -> list[Phases]:
    """In dx's own order, which gives the widest stores, unless that takes more taps than in the filter's."""
    in_order = Phases(axis, axis.stride, 1, 0, whole=size % axis.stride == 0)
    by_tap = _of_taps(axis, range(min(axis.taps, _period(axis))))
    return [min(in_order, by_tap, key=lambda phases: _axis(phases).taps)]


def _apart(axis: Axis) -> list[Phases]:
    """The phases with one tap more than the others, and the others."""
    reached = range(min(axis.taps, _period(axis)))
    longer = axis.taps % _period(axis)
    return [_of_taps(axis, taps) for taps in (reached[:longer], reached[longer:]) if taps]


def _period(axis: Axis) -> int:
    """Taps that are this far apart reach the same phase."""
    return axis.stride // math.gcd(axis.stride, axis.dilation)


def _of_taps(axis: Axis, taps: range) -> Phases:
    """The phases that these taps reach, from the first output at which one of them is in dx."""
    last = (taps[-1] * axis.dilation - axis.padding) % axis.stride
    return Phases(axis, len(taps), axis.dilation, last - (len(taps) - 1) * axis.dilation)


def _axis(phases: Phases) -> Axis:
    """The shortest filter that holds each phase's taps."""
    forward = phases.forward
    targets = range(phases.first, phases.first + phases.count * phases.spacing, phases.spacing)
    reaches = (target + forward.padding - tap * forward.dilation for target in targets for tap in range(forward.taps))
    sources = sorted({reach // forward.stride for reach in reaches if reach % forward.stride == 0})
    dilation = math.gcd(*(source - sources[0] for source in sources)) or 1
    return Axis((sources[-1] - sources[0]) // dilation + 1, 1, dilation, -sources[0], phases)


def _product(layer: Layer, sizes: Sizes, along_y: Phases, along_x: Phases) -> tuple[Layer, Sizes]:
    y, x = _axis(along_y), _axis(along_x)
    height = (sizes.height - 1 - along_y.first) // layer.y.stride + 1
    width = (sizes.width - 1 - along_x.first) // layer.x.stride + 1
    padded = y.overhangs(sizes.out_height, height) or x.overhangs(sizes.out_width, width)
    channels = layer.out_channels, layer.in_channels * along_y.count * along_x.count
    phased = Sizes(sizes.batch, sizes.out_height, sizes.out_width, height, width, sizes.height, sizes.width)
    return Layer(y, x, layer.groups, *channels, layer.channels_last, padded), phased
