"""Lesson 07: Linear → scale → BatchNorm, with the statistics of a matrix's columns taken in chunks."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from fusedlab.workbook.cases import Random
from fusedlab.workbook.checker import Slip
from fusedlab.workbook.declaration import Exercise, Kernels, Technique, blocks
from fusedlab.workbook.exercises.batchnorm_parts import THREADS, Outputs, affine, cloned, running, updated
from fusedlab.workbook.exercises.batchnorm_training import kernels_of, training_pass
from fusedlab.workbook.timing.ladder import Ladder, Rung, calling

CHUNK_ROWS = 256
_NORMALIZED_ROWS = 16
_MOMENTS, _MERGE, _FOLD = "linear/column_moments.cu", "linear/merge_chunks.cu", "linear/fold_scale.cu"


def launch_moments(kernels: Kernels, z: Tensor, chunk_rows: int) -> Outputs:
    rows, columns = z.shape
    chunks = blocks(rows, chunk_rows)
    mean, m2 = z.new_empty(chunks, columns), z.new_empty(chunks, columns)
    kernels.column_moments[(blocks(columns, THREADS), chunks), THREADS](z, mean, m2, rows, columns, chunk_rows)
    return {"chunk_mean": mean, "chunk_m2": m2}


def launch_merge(kernels: Kernels, chunk_mean: Tensor, chunk_m2: Tensor, rows: int, chunk_rows: int) -> Outputs:
    columns = chunk_mean.shape[1]
    mean, variance = chunk_mean.new_empty(columns), chunk_mean.new_empty(columns)
    launch = kernels.merge_chunks[blocks(columns, THREADS), THREADS]
    launch(chunk_mean, chunk_m2, mean, variance, rows, columns, chunk_rows)
    return {"mean": mean, "variance": variance}


def _fold_and_normalize(
    kernels: Kernels,
    z: Tensor,
    mean: Tensor,
    variance: Tensor,
    scale: Tensor,
    weight: Tensor,
    bias: Tensor,
    running_mean: Tensor,
    running_var: Tensor,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Outputs:
    rows, columns = z.shape
    gain, y = torch.empty_like(mean), torch.empty_like(z)
    across = blocks(columns, THREADS)
    fold = kernels.fold_scale[across, THREADS]
    fold(mean, variance, scale, weight, gain, running_mean, running_var, rows, columns, momentum, eps)
    normalize = kernels.normalize_columns[(across, blocks(rows, _NORMALIZED_ROWS)), THREADS]
    normalize(z, mean, gain, bias, y, rows, columns, _NORMALIZED_ROWS)
    return {"gain": gain, "y": y}


def launch_fold(kernels: Kernels, running_mean: Tensor, running_var: Tensor, **case: Any) -> Outputs:
    moved = cloned(running_mean, running_var)
    return {**_fold_and_normalize(kernels, **moved, **case), **moved}


def layer(x: Tensor, matrix: Tensor, offset: Tensor, scale: Tensor, **norm: Any) -> Tensor:
    return training_pass(functional.linear(x, matrix, offset) * scale, **norm)


def _normalized(z: Tensor, moments: Kernels, fold: Kernels, chunk_rows: int, **norm: Any) -> Tensor:
    chunks = launch_moments(moments, z, chunk_rows)
    found = launch_merge(kernels_of(_MERGE), **chunks, rows=len(z), chunk_rows=chunk_rows)
    return _fold_and_normalize(fold, z, found["mean"], found["variance"], **norm)["y"]


def _scaled_first(
    kernels: Kernels, x: Tensor, matrix: Tensor, offset: Tensor, scale: Tensor, chunk_rows: int, **norm: Any
) -> Tensor:
    scaled = functional.linear(x, matrix, offset) * scale
    return _normalized(scaled, kernels, kernels_of(_FOLD), chunk_rows, scale=torch.ones_like(scale), **norm)


def _unchunked(x: Tensor, **case: Any) -> Tensor:
    return _scaled_first(kernels_of(_MOMENTS), x, chunk_rows=len(x), **case)


def _folded(kernels: Kernels, x: Tensor, matrix: Tensor, offset: Tensor, **norm: Any) -> Tensor:
    return _normalized(functional.linear(x, matrix, offset), kernels_of(_MOMENTS), kernels, CHUNK_ROWS, **norm)


def _prepare_module(
    x: Tensor, matrix: Tensor, offset: Tensor, scale: Tensor, momentum: float, eps: float, **norm: Tensor
) -> Callable[[], Tensor]:
    from fusedlab.nn import LinearScaleBatchNorm

    module = LinearScaleBatchNorm(x.shape[1], len(matrix), scale.shape, eps=eps, momentum=momentum).to(x.device)
    state = {f"bn.{name}": value for name, value in norm.items()}
    module.load_state_dict({"gemm.weight": matrix, "gemm.bias": offset, "scale": scale, **state}, strict=False)
    return lambda: module(x)


def layer_case(rows: int, inputs: int, columns: int) -> dict[str, Any]:
    linear = {"x": Random(rows, inputs), "matrix": Random(columns, inputs), "offset": Random(columns)}
    return {**linear, "scale": Random(columns), **affine(columns), **running(columns), "momentum": 0.1, "eps": 1e-5}


LINEAR_LADDER = Ladder(
    name="linear",
    title="Linear → scale → BatchNorm in training: 65,536 rows, 256 → 1024 features",
    case=layer_case(65_536, 256, 1024),
    reference=layer,
    flops=2 * 65_536 * 256 * 1024,
    bytes=4 * 65_536 * (256 + 1024),
    rungs=[
        Rung("a thread per column", calling(_unchunked), "step", lesson="07"),
        Rung("fusedlab.nn, FP32", _prepare_module, "final"),
        Rung("fusedlab.nn, TF32", _prepare_module, "final", tf32=True),
        Rung("PyTorch, FP32", calling(layer)),
        Rung("PyTorch, TF32", calling(layer), tf32=True),
    ],
)


def chunk_moments(z: Tensor, chunk_rows: int) -> Outputs:
    chunks = z.split(chunk_rows)
    m2 = [(chunk - chunk.mean(0)).square().sum(0) for chunk in chunks]
    return {"chunk_mean": torch.stack([chunk.mean(0) for chunk in chunks]), "chunk_m2": torch.stack(m2)}


def _counts(rows: int, chunk_rows: int) -> Tensor:
    return (rows - torch.arange(0, rows, chunk_rows)).clamp(max=chunk_rows)[:, None]


def _variances(z: Tensor, chunk_rows: int) -> Outputs:
    right = chunk_moments(z, chunk_rows)
    return {**right, "chunk_m2": right["chunk_m2"] / _counts(len(z), chunk_rows)}


def _from_origin(z: Tensor, chunk_rows: int) -> Outputs:
    right = chunk_moments(z, chunk_rows)
    return {**right, "chunk_mean": right["chunk_mean"] - z[::chunk_rows]}


COLUMN_MOMENTS = Exercise(
    name="column_moments",
    lesson="07",
    title="The moments of each column, chunk by chunk",
    file=_MOMENTS,
    launch=launch_moments,
    reference=chunk_moments,
    cases=[
        {"z": Random(rows, columns, mean=mean), "chunk_rows": chunk_rows}
        for rows, columns, chunk_rows, mean in (
            (7, 3, 4, 0),
            (5, 5, 8, 1),
            (17, 2, 8, 0),
            (6, 130, 3, 0),
            (40, 24, 16, 10_000),
        )
    ],
    tolerance=2e-3,  # lets a running mean pass, which near 10,000 is rounded to the nearest 0.001
    hints=[
        "The chunk starts at row `first = chunk * chunk_rows`, and has `min(chunk_rows, rows - first)` rows. Element "
        "(row, column) is `z[row * columns + column]`.",
        "Keep the chunk's first value as `origin`. In the loop, add up `value - origin` and its square.",
        "The mean is `origin + sum / count`, and M2 is `squares - sum * sum / count`. Both go to index "
        "`chunk * columns + column`.",
    ],
    slips=[
        Slip("`chunk_m2` holds the variance. M2 is a sum, so do not divide it by the count.", like=_variances),
        Slip("The mean is still measured from the origin. Add the origin back.", like=_from_origin),
        Slip(
            "Only the last chunk is wrong. It is short, so its count is less than `chunk_rows`.",
            when=lambda mismatch: len(mismatch.wrong) > 1 and not mismatch.wrong[:-1].any(),
        ),
        Slip(
            "The means are right, and M2 is not. Check it against the formula. If this case has a large mean, the "
            "cause is cancellation: both sums must be of distances from the origin, not of the values themselves.",
            when=lambda mismatch: mismatch.name == "chunk_m2",
        ),
        Slip("The last chunk may be short: stop at `rows`. The outputs are [chunks, columns].", kind="out-of-bounds"),
        Slip("Each chunk has its own row of the outputs: store to `chunk * columns + column`.", kind="race"),
        Slip("Start both sums at `0.0f`.", kind="uninitialized"),
    ],
    techniques=[
        Technique(
            missing="it reads z more than once",
            advice="Find the mean and M2 in the same loop, with the sums in local variables.",
            counted="sectors loaded",
            measure=lambda answer: answer.count(z=Random(32, 32), chunk_rows=32).global_load_sectors,
            at_most=1.5,
        )
    ],
    ladder=LINEAR_LADDER,
    rung="chunks",
    ladder_launch=functools.partial(_scaled_first, chunk_rows=CHUNK_ROWS),
)


def merged(chunk_mean: Tensor, chunk_m2: Tensor, rows: int, chunk_rows: int) -> Outputs:
    counts = _counts(rows, chunk_rows).to(chunk_mean.device)
    mean = (counts * chunk_mean).sum(0) / rows
    return {"mean": mean, "variance": (chunk_m2 + counts * (chunk_mean - mean).square()).sum(0) / rows}


def _merge_case(rows: int, columns: int, chunk_rows: int, mean: float = 0) -> dict[str, Any]:
    shape = (blocks(rows, chunk_rows), columns)
    chunks = {"chunk_mean": Random(*shape, mean=mean), "chunk_m2": Random(*shape, mean=1, then=torch.exp)}
    return {**chunks, "rows": rows, "chunk_rows": chunk_rows}


def _with_variance(change: Callable[..., Tensor]) -> Callable[..., Outputs]:
    return lambda **case: {**merged(**case), "variance": change(merged(**case)["variance"], **case)}


def _without_a_full_last_chunk(chunk_mean: Tensor, chunk_m2: Tensor, rows: int, chunk_rows: int) -> Outputs:
    if rows % chunk_rows:
        return merged(chunk_mean, chunk_m2, rows, chunk_rows)
    return merged(chunk_mean[:-1], chunk_m2[:-1], rows - chunk_rows, chunk_rows)


MERGE_CHUNKS = Exercise(
    name="merge_chunks",
    lesson="07",
    title="Merging the chunks of each column",
    file=_MERGE,
    launch=launch_merge,
    reference=merged,
    cases=[_merge_case(10, 3, 4), _merge_case(5, 10, 8), _merge_case(8, 130, 4), _merge_case(43, 48, 8, mean=10_000)],
    tolerance=2e-3,  # a mean near 10,000 is rounded to the nearest 0.001 at each merge
    hints=[
        "Start from an empty summary, `Moments total = {};`, and merge each chunk into it.",
        "Chunk `chunk` exists while `chunk * chunk_rows < rows`. Its count is `min(chunk_rows, rows - chunk * "
        "chunk_rows)`: keep that in a `float`, as the struct does.",
        "The loop's body ends with `total = merge(total, {count, chunk_mean[i], chunk_m2[i]});`, where `i` is "
        "`chunk * columns + column`. The variance is `total.m2 / total.count`.",
    ],
    slips=[
        Slip(
            "The last chunk is counted as a full one. It has only the rows that are left.",
            like=lambda chunk_mean, chunk_m2, rows, chunk_rows: merged(
                chunk_mean, chunk_m2, len(chunk_mean) * chunk_rows, chunk_rows
            ),
        ),
        Slip(
            "The last, short chunk is missing: `rows / chunk_rows` rounds down.",
            like=lambda chunk_mean, chunk_m2, rows, chunk_rows: merged(
                chunk_mean[: rows // chunk_rows], chunk_m2[: rows // chunk_rows], rows - rows % chunk_rows, chunk_rows
            ),
        ),
        Slip(
            "A full last chunk is missing. `rows % chunk_rows` is 0 then, so count the rows that are left instead.",
            like=_without_a_full_last_chunk,
        ),
        Slip(
            "The summary is still empty. `merge` changes neither argument, so keep its result: `total = merge(...)`.",
            when=lambda mismatch: mismatch.name == "mean" and not mismatch.got.any(),
        ),
        Slip(
            "This adds up the chunks' M2, and misses the spread between their means. `merge` has that term.",
            like=_with_variance(lambda variance, chunk_m2, rows, **_: chunk_m2.sum(0) / rows),
        ),
        Slip(
            "This is the unbiased variance. Divide by the count here: the next kernel corrects it.",
            like=_with_variance(lambda variance, rows, **_: variance * rows / (rows - 1)),
        ),
        Slip("This is M2. Divide it by the count.", like=_with_variance(lambda variance, rows, **_: variance * rows)),
        Slip("There is a chunk only while `chunk * chunk_rows < rows`.", kind="out-of-bounds"),
        Slip("Start from an empty summary: `Moments total = {};`.", kind="uninitialized"),
    ],
)


def folded(
    z: Tensor, mean: Tensor, variance: Tensor, scale: Tensor, weight: Tensor, bias: Tensor, eps: float, **update: Any
) -> Outputs:
    deviation = (scale**2 * variance + eps).sqrt()
    y = (z * scale - mean * scale) / deviation * weight + bias
    moved = updated(scale * mean, scale**2 * variance, count=len(z), **update)
    return {"gain": scale * weight / deviation, "y": y, **moved}


def _fold_case(rows: int, columns: int, momentum: float, eps: float) -> dict[str, Any]:
    inputs = {"z": Random(rows, columns), "mean": Random(columns), "variance": Random(columns, then=torch.exp)}
    return {**inputs, "scale": Random(columns), **affine(columns), **running(columns), "momentum": momentum, "eps": eps}


def _gain_slip(hint: str, change: Callable[..., Outputs]) -> Slip:
    """A slip in `gain` and `y`, with the running statistics right."""
    return Slip(hint, like=lambda **case: folded(**case) | {name: change(**case)[name] for name in ("gain", "y")})


def _running_slip(hint: str, change: Callable[..., Outputs]) -> Slip:
    return Slip(hint, like=lambda **case: change(**case) | {name: folded(**case)[name] for name in ("gain", "y")})


def _unscaled(scale: Tensor, **case: Any) -> Outputs:
    return folded(**case, scale=torch.ones_like(scale))


FOLD_SCALE = Exercise(
    name="fold_scale",
    lesson="07",
    title="Folding the scale into BatchNorm",
    file=_FOLD,
    launch=launch_fold,
    reference=folded,
    cases=[_fold_case(3, 5, 0.3, eps=0.5), _fold_case(19, 4, 1.0, eps=1e-5), _fold_case(2, 130, 0.1, eps=1e-5)],
    hints=[
        "Start with the statistics that BatchNorm would have found: `scale * mean` and `scale * scale * variance`.",
        "The gain is `scale * weight / sqrtf(scaled_variance + eps)`, each array taken at `column`.",
        "The running values move as `old += momentum * (now - old)`. For `running_var`, `now` is "
        "`scaled_variance * rows / (rows - 1)`.",
    ],
    slips=[
        _gain_slip("The scale does not quite cancel: its sign stays, and so does its size beside `eps`.", _unscaled),
        _gain_slip(
            "The scale is under the root, but missing above it. `normalize_columns` multiplies plain `z - mean`.",
            lambda weight, scale, **case: folded(**case, scale=scale, weight=weight / scale),
        ),
        _gain_slip(
            "The sign is not all that is left of the scale: its size beside `eps` matters too.",
            lambda scale, **case: folded(**case, scale=scale.sign()),
        ),
        _gain_slip(
            "A variance is scaled by the square: `scale * scale * variance`.",
            lambda scale, variance, **case: folded(**case, scale=scale, variance=variance / scale),
        ),
        _gain_slip("`eps` is missing under the root.", lambda eps, **case: folded(**case, eps=0)),
        _running_slip("The running statistics moved towards z's. They are those of `z * scale`.", _unscaled),
        _running_slip(
            "`running_var` moved towards the biased variance. Multiply by `rows`, then divide by `rows - 1`.",
            lambda z, variance, **case: folded(**case, z=z, variance=variance * (len(z) - 1) / len(z)),
        ),
    ],
    ladder=LINEAR_LADDER,
    rung="scale folded",
    ladder_launch=_folded,
)
