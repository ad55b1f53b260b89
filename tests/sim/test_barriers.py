"""Barriers and shuffles that only some threads reach."""

import pytest
import torch
from support.simulating import both_builds, fault, ints, run


def kernel(body):
    return f"__global__ void k(int* y) {{\n__shared__ int s[128];\nconst int i = threadIdx.x;\n{body}\n}}"


@both_builds
@pytest.mark.parametrize(
    "body",
    [
        "if (i < 16)\n__syncthreads();  // here\ny[i] = i;",
        "if (i < 32) {\ns[i] = i;\n__syncthreads();  // here\ny[i] = s[31 - i];\n}",
        "for (int n = 0; n < i / 32 + 1; ++n) {\ny[i] += n;\n__syncthreads();  // here\n}\ny[i] += 1;",
        "s[i] = i; __syncthreads();\nfor (int n = blockDim.x / 2; n; n /= 2) if (i < n) {\ns[i] += s[i + n];\n"
        "__syncthreads();  // here\n}\nif (!i) y[0] = s[0];",
    ],
    ids=["skipped", "inside a guard", "uneven loop", "inside a reduction"],
)
def test_a_barrier_that_some_threads_skip(body, debug):
    assert "of the block's 64 threads" in str(fault("barrier", kernel(body), (1, 64), ints(64), debug=debug).message)


def test_two_different_barriers_do_not_meet():
    body = "if (i < 32) {\n__syncthreads();\ny[i] = 1;\n} else {\n__syncthreads();\ny[i] += 2;\n}"
    error = fault("barrier", kernel(body), (1, 64), ints(64), debug=True)
    assert {error.line, error.other_line} == {5, 8}


@both_builds
def test_threads_that_have_returned_are_not_waited_for(debug):
    y = ints(40)
    run(kernel("if (i >= 40) return;\ns[i] = i;\n__syncthreads();\ny[i] = s[39 - i];"), (1, 128), y, debug=debug)
    assert y.tolist() == list(range(39, -1, -1))


@both_builds
def test_blocks_may_pass_different_numbers_of_barriers(debug):
    body = """int v = i;
    for (int n = 0; n < blockIdx.x; ++n) { s[i] = v; __syncthreads(); v = s[(i + 1) % 48]; __syncthreads(); }
    y[blockIdx.x * 48 + i] = v + 100 * __syncthreads_count(i < blockIdx.x);"""
    y = ints(4, 48)
    run(kernel(body), (4, 48), y, debug=debug)
    assert y.tolist() == [[(i + b) % 48 + 100 * b for i in range(48)] for b in range(4)]


@both_builds
def test_threads_may_do_some_work_before_they_return(debug):
    y = ints(64)
    body = "if (i >= 40) { y[i] = -1; return; }\ns[i] = i;\n__syncthreads();\ny[i] = s[39 - i];"
    run(kernel(body), (1, 64), y, debug=debug)
    assert y.tolist() == [max(39 - i, -1) for i in range(64)]


NAMED = """s[i] = i;
asm volatile("bar.sync %0, 64;" ::"r"(1 + i / 64) : "memory");
y[i] = s[i ^ PARTNER];"""


def test_a_named_barrier_orders_only_its_own_warps():
    y = ints(128)
    run(kernel(NAMED.replace("PARTNER", "32")), (1, 128), y)
    assert y.tolist() == [i ^ 32 for i in range(128)]
    fault("race", kernel(NAMED.replace("PARTNER", "64")), (1, 128), y)
    fault("barrier", kernel(NAMED.replace("PARTNER", "32").replace("64;", "96;")), (1, 128), y)


def test_a_producer_may_arrive_without_waiting():
    body = """if (i >= 32) { s[i] = i; asm volatile("bar.arrive 1, 64;" ::: "memory"); }
    else { asm volatile("bar.sync 1, 64;" ::: "memory"); y[i] = s[i + 32]; }"""
    y = ints(32)
    run(kernel(body), (1, 64), y)
    assert y.tolist() == list(range(32, 64))


@both_builds
@pytest.mark.parametrize(
    "body",
    [
        "int v = i;\nif (i < 16)\nv = __shfl_xor_sync(0xffffffff, v, 1);  // here\ny[i] = v;",
        "if (i < 16)\ny[i] = __shfl_xor_sync(0xffffffff, i, 1);  // here",
        "y[i] = __shfl_xor_sync(0xffff, i, 1);  // here",
        "if (i >= 20) return;\ny[i] = __shfl_down_sync(0xffffffff, i, 1);  // here",
        "if (i % 2)\n__syncwarp();  // here\ny[i] = i;",
    ],
    ids=["skipped", "inside a guard", "left out of the mask", "from a lane that returned", "syncwarp"],
)
def test_a_shuffle_that_some_lanes_miss(body, debug):
    fault("barrier", kernel(body), (1, 32), ints(32), debug=debug)


@both_builds
def test_a_mask_may_name_just_the_lanes_that_come(debug):
    body = """int v = i;
    const unsigned mask = __ballot_sync(0xffffffff, i < 16);
    if (i < 16) v = __shfl_xor_sync(mask, v, 1); else v = __shfl_xor_sync(~mask, v, 2);
    y[i] = v;"""
    y = ints(32)
    run(kernel(body), (1, 32), y, debug=debug)
    assert y.tolist() == [i ^ (1 if i < 16 else 2) for i in range(32)]


def test_syncwarps_in_two_branches_meet():
    body = (
        "if (i < 16) { s[i] = 1; __syncwarp(); y[i] = s[i + 16]; } else { s[i] = 2; __syncwarp(); y[i] = s[i - 16]; }"
    )
    y = ints(32)
    run(kernel(body), (1, 32), y, debug=True)
    assert torch.equal(y, torch.tensor([2, 1]).repeat_interleave(16).int())


def test_garbage_from_a_missing_lane_is_harmless_until_it_is_used():
    y = ints(19)
    run(kernel("const int v = __shfl_down_sync(0xffffffff, i, 1);\nif (i < 19) y[i] = v;"), (1, 20), y)
    assert y.tolist() == list(range(1, 20))
