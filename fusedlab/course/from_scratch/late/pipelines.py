"""Lessons 11 and 12 each end with a pipeline that feeds something other than the tensor cores."""

from typing import Any

import torch
from torch import Tensor

from fusedlab.authoring import Answer, Between, Exercise, Kernels, OneOf, Random, Range, Slip, Technique
from fusedlab.course.common import Outputs, opcodes_run


def _launch_decayed_sums(kernels: Kernels, x: Tensor, decay: float) -> Outputs:
    y = x.new_empty(len(x))
    kernels.decayed_sums(x, y, decay, *x.shape)
    return {"y": y}


def _decayed_sums(x: Tensor, decay: float) -> Tensor:
    return x @ decay ** torch.arange(x.shape[1], dtype=x.dtype, device=x.device).flip(0)


def _decay_case(rows: int, length: int, decay: float) -> dict[str, Any]:
    return {"x": Random(rows, length), "decay": decay}


_ONE_WARP = _decay_case(32, 32, 1.0)
_MANY_STEPS = _decay_case(1, 260, 1.0)


def _passes_for_each_read(answer: Answer) -> float:
    """Only lines that read count: a narrow tile cannot be both filled and read without conflicts."""
    reading = [line for run in answer.runs(**_ONE_WARP) for line in run.lines.values() if line.shared_loads]
    return 1 + sum(line.bank_conflicts for line in reading) / max(1, sum(line.shared_loads for line in reading))


def _copies_with_work_to_hide_behind(answer: Answer) -> float:
    """1 if row 0 is asked for further ahead than its owner has read, once the reading has begun. Otherwise 0."""
    for run in answer.runs(trace=True, **_MANY_STEPS):
        assert run.trace is not None
        asked = read = 0
        for access in (each for each in run.trace.accesses if each.kind == "load" and each.block == (0, 0, 0)):
            if access.space == "shared":
                read += access.width * (0 in access.threads)
            elif access.array == "x":
                in_row = int((access.offsets < 4 * _MANY_STEPS["x"].shape[1]).sum())
                if in_row and read:
                    return read < asked
                asked += access.width * in_row
    return 0


def _reads_overlap_copies(answer: Answer) -> float:
    """1 if any thread reads shared memory while it has copies that it has not waited for. Otherwise 0."""
    traces = [run.trace for run in answer.runs(trace=True, **_MANY_STEPS) if run.trace is not None]
    reads = (each for trace in traces for each in trace.accesses if (each.space, each.kind) == ("shared", "load"))
    return any(read.copies_in_flight for read in reads)


DECAYED_SUMS = Exercise(
    name="decayed_sums",
    title="A thread for each row, fed in two stages",
    file="lessons/11_feeding_the_tensor_cores/4_decayed_sums.cu",
    launcher="decayed_sums",
    launch=_launch_decayed_sums,
    reference=_decayed_sums,
    cases=[_decay_case(3, 5, 0.5), _decay_case(35, 70, 0.96875)],
    range=Range(
        _decay_case,
        rows=Between(1, 1100, usual=8),
        length=Between(1, 300, usual=36),
        decay=OneOf(0.5, 0.96875, 1),
    ),
    hints=[
        "Let a block of 32 threads own 32 rows, and take them 32 positions at a time. To copy a tile, loop over its "
        "rows, with thread `t` on position `t`. To add, thread `t` walks along row `t`.",
        "While adding, the 32 threads read one column of the tile. With a pitch of 32, it all lies in one bank. There "
        "is no WMMA here, so the pitch may be odd.",
        "The loop is exercise 2's: wait, barrier, start the next tile's copies into the other stage, and add this "
        "one. Copy and read only the rows and positions that exist.",
    ],
    slips=[
        Slip(
            "The sum decays after the value is added. Decay it first.",
            like=lambda x, decay: decay * _decayed_sums(x, decay),
        ),
        *(
            Slip(
                "The last tile is not whole, and the zeros that fill it up decay the sum too. Stop at `length`.",
                like=lambda x, decay, tile=tile: decay ** (-x.shape[1] % tile) * _decayed_sums(x, decay),
            )
            for tile in (8, 16, 32)
        ),
        Slip(
            "A stage is ready after a commit, a wait and then a barrier. It may be filled again only after a barrier "
            "that follows its reading.",
            kind="race",
        ),
        Slip("The last block has spare rows, and the last tile spare positions. Copy neither.", kind="out-of-bounds"),
        Slip("A thread with no row of its own still has copies to start, so it must stay.", kind="uninitialized"),
    ],
    techniques=[
        Technique(
            missing="the copies are not asynchronous yet",
            advice="Bring `x` into a shared tile with `__pipeline_memcpy_async`.",
            counted="asynchronous copies",
            measure=lambda answer: answer.count(**_ONE_WARP).async_copies,
            at_least=0.2,
        ),
        Technique(
            missing="the copies are not coalesced",
            advice="Each thread copies its own row. Have neighbouring threads copy neighbouring positions of one row.",
            counted="sectors loaded",
            measure=lambda answer: answer.count(**_ONE_WARP).global_load_sectors,
            at_most=2.5,
        ),
        Technique(
            missing="the tile has bank conflicts",
            advice="A warp reads one float from each of 32 rows. Choose a pitch that starts each row in another bank.",
            counted="passes over shared memory for each read",
            measure=_passes_for_each_read,
            at_most=1.5,
        ),
        Technique(
            missing="not double-buffered yet",
            advice="Start the next tile's copies before you add this one up, and wait for them only afterwards.",
            counted="rows copied ahead of their reading, of the one that was watched",
            measure=_copies_with_work_to_hide_behind,
            at_least=1,
        ),
        Technique(
            missing="nothing overlaps the copies yet",
            advice="The next tile's copies are waited for before this one is added up. Add first. Or, if both tiles "
            "have been committed, `__pipeline_wait_prior(1)` waits for the older one alone.",
            counted="rows read while copies were on their way, of the one that was watched",
            measure=_reads_overlap_copies,
            at_least=1,
        ),
    ],
    arch="sm_80",
)


def _launch_frame_sums(kernels: Kernels, x: Tensor) -> Outputs:
    y = x.new_empty(x.shape[1])
    kernels.frame_sums(x, y, *x.shape)
    return {"y": y}


def _video(frames: int, pixels: int) -> dict[str, Any]:
    return {"x": Random(frames, pixels)}


def _bulk_copies(answer: Answer) -> float:
    return sum(opcodes_run(run, "cp.async.bulk") for run in answer.runs(**_video(2, 256)))


FRAME_SUMS = Exercise(
    name="frame_sums",
    title="A ring of bulk copies",
    file="lessons/12_hopper/4_frame_sums.cu",
    launcher="frame_sums",
    launch=_launch_frame_sums,
    reference=lambda x: x.sum(0),
    cases=[_video(2, 256), _video(13, 512)],
    range=Range(_video, frames=Between(1, 20, usual=5), pixels=Between(256, 2304, usual=512, step=256)),
    hints=[
        "Let a block own 128 pixels, with a consumer thread for each, and one more warp for the producer. A stage is "
        "`float[128]`, those pixels of one frame, in a shared array that is `__align__(16)`.",
        "Set up `full` and `empty` as exercise 3's kernel does. `full` expects one arrival, and `empty` one from each "
        "consumer. Then `publish_barriers()`, and `__syncthreads()`.",
        "The two loops are exercise 3's, with a frame for each step, but here every consumer arrives. The producer "
        "calls `publish_barriers()` after each wait. It fills a stage with "
        "`copy_bulk(stages[slot], x + frame * pixels + first_pixel, full[slot])`, and then arrives.",
    ],
    slips=[
        Slip("Every step copies the first frame.", like=lambda x: len(x) * x[0]),
        Slip(
            "A stage was read before it landed, or filled while it was read. Consumers wait for this lap's parity, "
            "and the producer for the last lap's, with `publish_barriers()` between that wait and the copy. Call "
            "`__syncwarp()` before one lane arrives for its warp.",
            kind="race",
        ),
        Slip("Set the barriers up before `__syncthreads()`, and wait on `full` before reading.", kind="uninitialized"),
        Slip("A bulk copy needs a stage that is `__align__(16)`.", kind="misaligned"),
        *(
            Slip("On each lap, a barrier must get exactly the arrivals that it was told to expect.", kind=kind)
            for kind in ("barrier", "timeout")
        ),
    ],
    techniques=[
        Technique(
            missing="the copy engine is not used yet",
            advice="Have one thread fetch each stretch of a frame into shared memory, with `copy_bulk`.",
            counted="bulk copies",
            measure=_bulk_copies,
            at_least=0.25,
        ),
        Technique(
            missing="the barriers are not published",
            advice="On a GPU the copy engine might not see them set up. Call `publish_barriers()` before any copy.",
            counted="fences",
            measure=lambda answer: sum(opcodes_run(run, "fence") for run in answer.runs(**_video(2, 256))),
            at_least=0.25,
        ),
    ],
    arch="sm_90a",
)
