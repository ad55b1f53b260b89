"""The launches of the WMMA conv2d, with one stage and with two."""

import torch
from torch import Tensor

from fusedlab.authoring import Kernels, every_block
from fusedlab.course.common import Outputs, blocks, kernels_of
from fusedlab.course.conv2d.op import one_block_per_tile

ROWS, COLUMNS, DEPTH = 64, 128, 16  # as in the kernels, whose blocks have COLUMNS threads


def channels_last(weight: Tensor) -> Tensor:
    return weight.permute(0, 2, 3, 1).contiguous()


launch_wmma = one_block_per_tile("conv2d_wmma", (ROWS, COLUMNS), COLUMNS, channels_last)


def _rounded(values: Tensor) -> Tensor:
    result = torch.empty_like(values)
    round_all = kernels_of("lessons/11_feeding_the_tensor_cores/2_round_all.cu").round_all
    with every_block():
        round_all[blocks(values.numel(), 256), 256](values, result, values.numel())
    return result


def launch_async(kernels: Kernels, x: Tensor, weight: Tensor, padding: int) -> Outputs:
    return launch_wmma(kernels, _rounded(x), _rounded(weight), padding)
