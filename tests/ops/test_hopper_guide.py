"""docs/hopper.md and its example show the kernel that really runs."""

import re
from pathlib import Path

import pytest
import torch

import fusedlab
from fusedlab.ops.conv import launches, tiles
from fusedlab.ops.conv.geometry import ConvShape
from fusedlab.paths import KERNELS

EXAMPLE = "library/conv/wgmma_example.cu"
GUIDE = Path(__file__).parents[2] / "docs/hopper.md"


def structs(text):
    return [re.sub("//.*", "", struct).split() for struct in re.findall(r"(?ms)^struct .*?^};", text)]


@pytest.mark.parametrize("file", [GUIDE, KERNELS / EXAMPLE], ids=lambda file: file.name)
def test_the_layer_and_tile_shown_are_the_generated_ones(file):
    layer, sizes, _ = launches.describe((8, 64, 512, 256), (128, 64, 5, 7), launches.Geometry(), False)
    tile = tiles.forward_tile(layer, ConvShape(sizes, layer.x).positions, 132, split=False)
    shown = structs(file.read_text(encoding="utf-8"))
    assert len(shown) == 2 and shown == structs(tile.types(layer))


def written(source, count):
    out = torch.zeros(count, dtype=torch.int32)
    with fusedlab.simulate("sm_90a"):
        fusedlab.Kernel(source, "probe")[1, 1](out)
    return out.tolist()


def test_the_example_compiles_to_the_guides_figures():
    source = f"""#include "{EXAMPLE}"
    using Conv = WgmmaConv<Layer, Tile>;
    __global__ void probe(int* out) {{
      const int figures[] = {{Conv::Steps::COUNT, Conv::Weights::SLICES, Conv::RUN, Conv::Product::OWN_COLUMNS,
                              Conv::Inputs::SLOTS, Conv::Inputs::CHANNEL_PITCH}};
      for (int index = 0; index < 6; ++index) out[index] = figures[index];
    }}"""
    assert written(source, 6) == [40, 7, 4, 32, 264, 268]


@pytest.mark.parametrize("lesson", ["1_wgmma_tile.cu", "3_pipelined_conv2d.cu"])
def test_the_librarys_operand_index_is_the_lessons(lesson):
    probe = "__global__ void probe(int* out) { for (int i = 0; i < 256; ++i) out[i] = operand_index(i % 8, i / 8); }"
    library, taught = (
        written(f'#include "{file}"\n{probe}', 256)
        for file in ("library/gemm/warpgroup_product.cuh", f"lessons/12_hopper/{lesson}")
    )
    assert library == taught and sorted(library) == list(range(256))
