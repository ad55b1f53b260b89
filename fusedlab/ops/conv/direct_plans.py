"""The launches of the direct kernels, which serve layers too narrow for a matrix tile."""

from torch import Tensor

from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.plans import Convolve, Operands, WeightGradient, add_shares, count_shares, made
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import ceil_div, launcher
from fusedlab.runtime.gpu import Card

_THREADS = 256
_GRADIENT_THREADS = 128


def convolution(layer: Layer, sizes: Sizes, weights: WeightLayout, card: Card) -> Convolve:
    shape = ConvShape(sizes)
    blocks = ceil_div(shape.positions * layer.groups * layer.out_channels, _THREADS)
    launch = launcher("library/conv/direct.cu", "conv_direct<Layer>", blocks, _THREADS, types=layer.definition())

    def run(given: Operands) -> None:
        tables = made(given.before_table), made(given.after_table)
        launch(given.x, given.weight, *tables, given.bias, given.residual, given.y, shape, weights)

    return run


def weight_gradient(layer: Layer, sizes: Sizes, card: Card) -> WeightGradient:
    shape = ConvShape(sizes)
    shares = count_shares(layer.weights, 32 * card.multiprocessors, ceil_div(shape.positions, _GRADIENT_THREADS))
    file, name = "library/conv/direct_weight_gradient.cu", "conv_direct_weight_gradient<Layer>"
    launch = launcher(file, name, (layer.weights, shares), _GRADIENT_THREADS, types=layer.definition())

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, None]:
        partials = empty(x, (shares, layer.weights))
        launch(x, dy, table, partials, shape)
        return add_shares(partials), None

    return run
