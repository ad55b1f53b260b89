"""Lesson 11: keeping the tensor cores fed, with no bank conflicts and with two stages."""

from fusedlab.authoring import Answer, Exercise, Slip, Technique
from fusedlab.course.conv2d import tf32
from fusedlab.course.conv2d.ladder import CONV2D_LADDER
from fusedlab.course.conv2d.op import conv2d
from fusedlab.course.conv2d.wmma import MANY_TILES, THREE_STEPS, TINY, WMMA_RANGE
from fusedlab.course.conv2d.wmma_launches import launch_async, launch_wmma


def conflicts_in_loads(answer: Answer) -> float:
    return sum(line.bank_conflicts for line in answer.run(**TINY).lines.values() if not line.shared_stores)


CONV2D_PITCHED = Exercise(
    name="conv2d_pitched",
    title="Tiles without bank conflicts",
    file="lessons/11_feeding_the_tensor_cores/1_padded_tiles.cu",
    launch=launch_wmma,
    reference=tf32.in_tf32(conv2d),
    cases=[TINY, MANY_TILES],
    range=WMMA_RANGE,
    hints=[
        "Define both as `constexpr int`. Row `r` of a tile starts in bank `r * pitch % 32`.",
        "A load from `right` takes 8 floats from each of 4 rows, so those rows must start 8 banks apart, in any order.",
        "A load from `left` takes 4 floats from each of 8 rows, which must start in 8 different multiples of 4. Try "
        "`DEPTH + 4`, and list the banks.",
    ],
    slips=[
        Slip("A fragment's pitch must be a multiple of 4 floats.", kind="misaligned"),
        Slip("A pitch cannot be shorter than the row that it holds.", kind="out-of-bounds"),
        Slip("A pitch cannot be shorter than the row that it holds.", kind="race"),
        Slip("A block's arrays must fit in 48 KB, so add only a few floats to each row.", kind="launch"),
    ],
    techniques=[
        Technique(
            missing="the fragments' loads still have bank conflicts",
            advice="For each tile, list the banks in which one load's rows start. No two rows may overlap.",
            counted="bank conflicts in loads",
            measure=conflicts_in_loads,
            at_most=0,
        )
    ],
    tolerance=tf32.TOLERANCE,
    arch="sm_80",
    ladder=CONV2D_LADDER,
    rung="WMMA, no conflicts",
)


def loads_overlapping_copies(answer: Answer) -> float:
    trace = answer.runs(trace=True, **THREE_STEPS)[-1].trace
    assert trace is not None
    return sum(fragment.copies_in_flight for fragment in trace.fragments if fragment.kind == "load")


CONV2D_DOUBLE_BUFFERED = Exercise(
    name="conv2d_double_buffered",
    title="Double buffering with cp.async",
    file="lessons/11_feeding_the_tensor_cores/3_double_buffered.cu",
    launch=launch_async,
    reference=tf32.in_tf32(conv2d),
    cases=[TINY, THREE_STEPS, MANY_TILES],
    range=WMMA_RANGE,
    hints=[
        "`copy_or_zero` is an `if`: either `__pipeline_memcpy_async(target, &tensor[index], sizeof(float))`, or an "
        "ordinary store of 0.",
        "Start step 0's copies into `stages[0]` before the loop, and commit them. Step `step` uses `stages[step % 2]`.",
        "Each turn goes: `__pipeline_wait_prior(0)`, `__syncthreads()`, start and commit the next step's copies into "
        "the other stage, and `multiply` this one.",
    ],
    slips=[
        Slip(
            "A stage is ready once its copies are committed, each thread has waited for its own, and then the block "
            "has met at a barrier. It may be filled again only after a barrier that follows its `multiply`. "
            "`__pipeline_wait_prior(1)` skips the newest group, so with it, commit in the last step too.",
            kind="race",
        ),
        Slip("Where an element does not exist, store a 0. Fill a stage before you multiply it.", kind="uninitialized"),
        Slip("Copy only if `exists`. And there are just two stages: index them with `% 2`.", kind="out-of-bounds"),
    ],
    techniques=[
        Technique(
            missing="the copies are not asynchronous yet",
            advice="An ordinary load holds its thread up until the value arrives. Use `__pipeline_memcpy_async`.",
            counted="asynchronous copies",
            measure=lambda answer: answer.count(**TINY).async_copies,
            at_least=0.5,
        ),
        Technique(
            missing="not double-buffered yet",
            advice="Start the next step's copies before you multiply this one, and wait for them only afterwards.",
            counted="fragments loaded while copies were under way",
            measure=loads_overlapping_copies,
            at_least=0.25,
        ),
    ],
    tolerance=tf32.TOLERANCE,
    arch="sm_80",
    ladder=CONV2D_LADDER,
    rung="WMMA, double-buffered",
)
