import ctypes
import pickle
import threading

import numpy as np
import pytest
import torch

import fusedlab
from fusedlab import Kernel, KernelError, TensorMap

SOURCE = """#include <cstdint>
#include <math.h>
struct Affine { float gain; int shift; };
typedef const float* Input;

__global__ void affine(Input x, float* y, Affine how, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = x[i] * how.gain + how.shift;
}
extern "C" __global__ void scalars(double* out, bool flag, int8_t small, unsigned big, int64_t wide,
                                   float f, double d) {
  const double values[] = {double(flag), double(small), double(big), double(wide), f, d, INFINITY, FLT_MAX};
  for (int i = 0; i < 8; ++i) out[i] = values[i];
}
template <int VALUE> __global__ void fill(int* out, const int* unless) { *out = unless ? *unless : VALUE; }
__global__ void staged(float* y, int last) {
  extern __shared__ float tile[];
  tile[last] = 7;
  __syncthreads();
  *y = tile[last];
}
"""


class Affine(ctypes.Structure):
    _fields_ = (("gain", ctypes.c_float), ("shift", ctypes.c_int))


@pytest.mark.parametrize("debug", [False, True])
@pytest.mark.both_compilers
def test_a_launch_with_a_struct(device, debug):
    x = torch.randn(70, device=device)
    y = torch.empty_like(x)
    with fusedlab.record() as log:
        run = Kernel(SOURCE, "affine", debug=debug)[3, (32, 1)](x, y, Affine(2, 3), np.int64(70))
    torch.testing.assert_close(y, 2 * x + 3)
    assert [launch.kernel for launch in log.launches] == ["affine"]
    assert run is None if device == "cuda" else run.counters.global_store_sectors == 9


@pytest.mark.both_compilers
def test_a_tensor_whose_storage_was_freed():
    x = torch.ones(4)
    x.untyped_storage().resize_(0)
    with pytest.raises(KernelError, match="x reaches past the end of its storage"):
        Kernel(SOURCE, "affine")[1, 4](x, torch.zeros(4), Affine(1, 1), 4)


def test_a_source_may_use_the_runtimes_types_without_a_header():
    y = torch.zeros(1, dtype=torch.int32)
    Kernel("__global__ void k(int* y) { *y = sizeof(libraryPropertyType); }", "k")[1, 1](y)
    assert y.item() == 4


def test_scalars_arrive_whole(device):
    out = torch.empty(8, dtype=torch.float64, device=device)
    Kernel(SOURCE, "scalars")[1, 1](out, True, -128, 2**32 - 1, -(2**40), 3, 0.1)
    assert out.tolist() == [1, -128, 2**32 - 1, -(2**40), 3, 0.1, float("inf"), torch.finfo(torch.float32).max]


@pytest.mark.both_compilers
def test_a_template_and_a_null_pointer_from_another_thread(device):
    out = torch.zeros(1, dtype=torch.int32, device=device)
    kernel = pickle.loads(pickle.dumps(Kernel(SOURCE, "fill<64>")))
    thread = threading.Thread(target=kernel[1, 1], args=(out, None))
    thread.start()
    thread.join()
    assert out.item() == 64


def test_shared_memory_up_to_the_cards_limit(device):
    y, kernel = torch.zeros(1, device=device), Kernel(SOURCE, "staged")
    kernel[1, 1, 60_000](y, 14_999)
    assert y.item() == 7
    with pytest.raises(KernelError, match="shared memory") as error:
        kernel[1, 1, 400_000](y, 0)
    assert error.value.kind == "launch"


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda a: a[:3], "takes 4 arguments, and got 3"),
        (lambda a: [a[0].double(), *a[1:]], r"argument 1 of affine, `Input x`, needs a torch.float32 tensor"),
        (lambda a: [a[0], a[1][::2], *a[2:]], "contiguous"),
        (lambda a: [a[0].data_ptr(), *a[1:]], "needs a torch.float32 tensor, not the int"),
        (lambda a: [*a[:2], ctypes.c_int(1), a[3]], "Structure of 8 bytes"),
        (lambda a: [*a[:3], 4.0], "`int n`, needs an integer .* not the float 4.0"),
        (lambda a: [*a[:3], 2**31], "to 2147483647"),
        (lambda a: [*a[:3], a[0]], "needs an integer"),
        (lambda a: [a[0].to("meta"), *a[1:]], "share a device"),
    ],
)
def test_a_wrong_argument_is_named(change, words, device):
    arguments = [torch.ones(4, device=device), torch.zeros(4, device=device), Affine(1, 1), 4]
    with pytest.raises(KernelError, match=words) as error:
        Kernel(SOURCE, "affine")[1, 4](*change(arguments))
    assert error.value.kind == "launch"
    assert not arguments[1].any()


@pytest.mark.parametrize(
    "shape", [1, (1,), (0, 32), (2.0, 32), (1, 2048), (1, (32, 33)), ((1, 65536), 1), ((1, 1, 1, 1), 1), (1, 1, -4)]
)
def test_an_impossible_launch_shape(shape):
    with pytest.raises(KernelError) as error:
        Kernel(SOURCE, "affine")[shape]
    assert error.value.kind == "launch"


@pytest.mark.parametrize(
    ("source", "line", "words"),
    [
        (
            "__global__ void k(float* y) {\n\n  y[0] = missing;\n}",
            3,
            '"missing" is undefined|undeclared identifier .missing',
        ),
        ("\n__global__ void k(float* y) {\n", 2, "expected (a )?.}"),
        ("// é\r\n#include <vector>\r\n", 2, "vector"),
        pytest.param(f'#include "{"long" * 99}.h"', 1, "longlong", id="a name too long for a file"),
        ("__global__ void other(float* y) {}", None, "no single __global__ function named k"),
        ("__device__ void k(float* y) {}", None, "no single __global__ function named k"),
    ],
)
@pytest.mark.both_compilers
def test_a_compile_error_gives_its_line(source, line, words, device):
    with pytest.raises(KernelError, match=words) as error:
        Kernel(source, "k")[1, 1](torch.zeros(1, device=device))
    assert (error.value.kind, error.value.line) == ("compile", line)
    assert pickle.loads(pickle.dumps(error.value)).line == line


@pytest.mark.nvrtc("an assembler")
def test_a_block_whose_registers_do_not_fit(device):
    source = """__global__ void k(float* y, int rounds) {
      float held[100];
      for (int i = 0; i < 100; ++i) held[i] = y[i];
      for (int round = 0; round < rounds; ++round)
        for (int i = 0; i < 100; ++i) held[i] = held[i] * held[(i + 1) % 100] + 1;
      for (int i = 0; i < 100; ++i) y[100 * (threadIdx.x + 1) + i] = held[i];
    }"""
    y = torch.zeros(100 * 1025, device=device)
    Kernel(source, "k")[1, 384](y, 1)
    with pytest.raises(KernelError, match="registers") as error:
        Kernel(source, "k")[1, 1024](y, 1)
    assert error.value.kind == "launch"


@pytest.mark.nvrtc("an assembler")
def test_resources_come_from_the_assembler():
    source = "__global__ void k(float* y) { __shared__ float t[99]; t[threadIdx.x] = *y; __syncthreads(); *y = t[5]; }"
    resources = Kernel(source, "k").resources("sm_75")
    assert (resources.shared_bytes, resources.spill_bytes) == (396, 0)
    assert 2 < resources.registers < 32


@pytest.mark.parametrize(
    ("tensor", "box", "words"),
    [
        (torch.zeros(4, 6), (1, 4), "16 bytes"),
        (torch.zeros(4, 8), (1, 6), "multiple of 4"),
        (torch.zeros(4, 8), (4,), "a box size for each"),
        (torch.zeros(4, 8, dtype=torch.int32), (1, 4), "float32"),
    ],
)
def test_a_tensor_map_that_the_driver_would_refuse(tensor, box, words):
    with pytest.raises(KernelError, match=words):
        TensorMap(tensor, box)


@pytest.mark.gpu
def test_launches_follow_the_current_stream_into_a_graph():
    x, y = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        Kernel(SOURCE, "affine")[1, 64](x, y, Affine(2, 1), 64)
    assert not y.any()
    x.fill_(5)
    graph.replay()
    assert y.eq(11).all()
