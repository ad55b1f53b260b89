"""The tiles and launches of the FP32 and WMMA tiers."""

from typing import NamedTuple

from torch import Tensor

from fusedlab.ops.conv.geometry import ConvShape, Layer, Sizes, WeightLayout
from fusedlab.ops.conv.plans import Convolve, Operands, WeightGradient, add_shares, cheapest_columns, count_shares, made
from fusedlab.ops.replay import empty
from fusedlab.ops.shipped import ceil_div, launcher, round_up
from fusedlab.runtime.gpu import Card

_TILE_ROWS = 128  # of library/gemm/tiled.cuh, and its threads
_PACK_THREADS = 256


class Product(NamedTuple):
    """A product of library/gemm/tiled.cuh."""

    tier: str
    depth: int
    columns: int

    def definition(self) -> str:
        if self.tier == "fp32":
            return f'#include "library/gemm/tiled_fp32.cuh"\nusing Fp32 = TiledFp32<{self.depth}, {self.columns}>;\n'
        arguments = f"{self.depth}, {self.columns}, {str(self.tier == 'wmmax3').lower()}"
        return f'#include "library/gemm/tiled_wmma.cuh"\nusing {self.name} = TiledWmma<{arguments}>;\n'

    @property
    def name(self) -> str:
        return {"fp32": "Fp32", "wmma": "Wmma", "wmmax3": "WmmaX3"}[self.tier]


def _product(layer: Layer, tier: str) -> Product:
    depth = 16 if round_up(layer.in_channels, 8) % 16 == 0 else 8
    return Product(tier, depth, cheapest_columns(layer, (128, 64, 32) if tier == "wmma" else (64, 32)))


def convolution(layer: Layer, sizes: Sizes, weights: WeightLayout, tier: str, card: Card) -> Convolve:
    product, shape = _product(layer, tier), ConvShape(sizes)
    types, column_tiles = layer.definition() + product.definition(), layer.column_tiles(product.columns)
    steps = column_tiles * layer.steps(product.depth, 1)
    blocks = ceil_div(shape.positions, _TILE_ROWS) * column_tiles
    file = "library/conv/tiled.cu"
    pack = launcher(file, f"pack_tiled<Layer, {product.name}>", steps, _PACK_THREADS, types=types)
    multiply = launcher(file, f"conv_tiled<Layer, {product.name}>", blocks, _TILE_ROWS, types=types)

    def run(given: Operands) -> None:
        tables = made(given.before_table), made(given.after_table)
        packed = empty(given.x, [steps * product.depth * product.columns])
        pack(given.weight, packed, weights)
        multiply(given.x, packed, *tables, given.bias, given.residual, given.y, shape)

    return run


def weight_gradient(layer: Layer, sizes: Sizes, tier: str, card: Card) -> WeightGradient:
    product, shape = _product(layer, tier)._replace(depth=16), ConvShape(sizes)
    blocks = ceil_div(layer.in_channels * layer.taps, _TILE_ROWS) * layer.column_tiles(product.columns)
    steps = ceil_div(shape.positions, product.depth)
    shares = count_shares(blocks, 4 * card.multiprocessors, steps)
    name, types = f"conv_tiled_weight_gradient<Layer, {product.name}>", layer.definition() + product.definition()
    launch = launcher("library/conv/tiled_weight_gradient.cu", name, (blocks, shares), _TILE_ROWS, types=types)

    def run(x: Tensor, dy: Tensor, table: Tensor | None) -> tuple[Tensor, None]:
        partials = empty(x, (shares, layer.weights))
        launch(x, dy, table, partials, shape, ceil_div(steps, shares))
        return add_shares(partials), None

    return run
