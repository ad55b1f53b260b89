"""Loads cubins and launches them through the CUDA driver, on torch's current stream."""

import contextlib
import ctypes
import functools
import itertools
import threading
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from fusedlab.errors import KernelError
from fusedlab.runtime import compiler
from fusedlab.runtime.arguments import Bound, View
from fusedlab.runtime.build import Build
from fusedlab.runtime.signature import Parameter
from fusedlab.runtime.tensor_map import DATA_TYPES, PARAMETER_BYTES, TensorMap
from fusedlab.runtime.torch_internals import current_stream

with contextlib.suppress(ImportError):  # a Mac has no `cuda` package, and `unavailable_reason` says so first
    from cuda.bindings import driver, nvrtc

OLDEST_CAPABILITY = (7, 5)

_SWIZZLES = (0, 32, 64, 128)  # in the order of CUtensorMapSwizzle


class Card(NamedTuple):
    capability: tuple[int, int]
    multiprocessors: int
    shared_bytes: int  # the most that a block may opt into

    @property
    def arch(self) -> str:
        return "sm_90a" if self.capability == (9, 0) else "sm_{}{}".format(*self.capability)


@functools.cache
def card(index: int) -> Card:
    properties: Any = torch.cuda.get_device_properties(index)
    capability = (properties.major, properties.minor)
    return Card(capability, properties.multi_processor_count, properties.shared_memory_per_block_optin)


@functools.cache
def unavailable_reason(index: int = 0) -> str | None:
    """Why our kernels cannot run on this GPU, or None if they can. Ask this, never `torch.cuda.is_available`."""
    if reason := unsupported(index):
        return reason
    if torch.version.cuda is None:
        return "this build of torch has no CUDA"
    if not torch.cuda.is_available():
        return "torch finds no GPU"
    try:
        if not compiler.assembles():
            return "the compiler in use is clang, which serves only the simulator, and a GPU needs NVRTC"
    except KernelError as no_compiler:
        return no_compiler.message
    supported, needed = _call(driver.cuDriverGetVersion) // 1000, int(compiler.version().partition(".")[0])
    if supported < needed:
        return f"the NVIDIA driver supports CUDA {supported}, and the compiler is from CUDA {needed}: update the driver"
    return None


def unsupported(index: int = 0) -> str | None:
    """Why the compiler cannot serve a GPU of this make or age, which is no fault of the installation."""
    if torch.version.hip is not None:  # it answers to `torch.cuda` too, but lacks some of a `Card`
        return "this build of torch is for AMD's ROCm, and the kernels need an NVIDIA GPU"
    if not torch.cuda.is_available():
        return None
    major, minor = capability = card(index).capability
    if capability < OLDEST_CAPABILITY:
        return f"the GPU has compute capability {major}.{minor}, and 7.5 is the oldest that CUDA 13 supports"
    if compiler.is_installed("nvrtc") and 10 * major + minor not in _call(nvrtc.nvrtcGetSupportedArchs):
        return f"the GPU has compute capability {major}.{minor}, which is newer than the installed NVRTC"
    return None


def is_current(index: int) -> bool:
    """Whether this thread's context is this GPU's. It may be another's, or the thread may have none yet."""
    return int(driver.cuCtxGetCurrent()[1]) == _primary_context(index)


@contextlib.contextmanager
def made_current(index: int) -> Iterator[None]:
    _call(driver.cuCtxPushCurrent, _primary_context(index))
    try:
        yield
    finally:
        driver.cuCtxPopCurrent()


class Function:
    """One kernel, loaded on one GPU."""

    def __init__(self, name: str, built: Build, parameters: Sequence[Parameter], index: int) -> None:
        self.ptx = built.ptx
        self._name = name
        self._index = index
        self._has_dependent_launch = card(index).capability >= (9, 0)
        attribute = driver.CUfunction_attribute
        with made_current(index):
            self._module = _call(driver.cuModuleLoadData, built.cubin)
            self._handle = _call(driver.cuModuleGetFunction, self._module, built.symbols[0].encode())
            self._most_threads = self._attribute(attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
            static = self._attribute(attribute.CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
            self._most_shared = card(index).shared_bytes - static
            opt_in = attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            _call(driver.cuFuncSetAttribute, self._handle, opt_in, self._most_shared)

        # The driver takes a pointer to each argument. They all point into one buffer, which every launch fills anew.
        sizes = [parameter.passed_bytes for parameter in parameters]
        self._buffer = ctypes.create_string_buffer(sum(sizes) + 1)
        starts = itertools.accumulate(sizes, initial=ctypes.addressof(self._buffer))
        self._pointers = (ctypes.c_void_p * (len(sizes) + 1))(*starts)
        self._pointers_address = ctypes.addressof(self._pointers)
        self._buffer_lock = threading.Lock()

    def launch(self, shape: tuple[int, ...], packed: bytes, dependent: bool = False) -> None:
        """`shape` is the grid, the block and the shared bytes. `packed` is the arguments, with no padding.

        `dependent` asks for a programmatic dependent launch: the kernel may start before the previous one ends.
        """
        with contextlib.nullcontext() if is_current(self._index) else made_current(self._index):
            self.start(self.configured(shape, current_stream(self._index), dependent), packed)

    def configured(self, shape: tuple[int, ...], stream: int, dependent: bool) -> Any:
        return _configuration(shape, stream, dependent and self._has_dependent_launch)

    def start(self, configuration: Any, packed: bytes) -> None:
        """`launch`, for a caller that has made the GPU current."""
        with self._buffer_lock:
            self._buffer.raw = packed
            (status,) = driver.cuLaunchKernelEx(configuration, self._handle, self._pointers_address, 0)
        if status:
            block = configuration.blockDimX, configuration.blockDimY, configuration.blockDimZ
            why = self._why(status, block, configuration.sharedMemBytes)
            raise KernelError("launch", f"{self._name} did not start: {why}")

    def variable(self, symbol: str) -> tuple[int, int] | None:
        """The address and size of a `__constant__` or `__device__` variable, unless the assembler dropped it."""
        with made_current(self._index):
            status, address, size = driver.cuModuleGetGlobal(self._module, symbol.encode())
        if status and status != driver.CUresult.CUDA_ERROR_NOT_FOUND:
            raise KernelError("launch", f"cuModuleGetGlobal failed: {_explain(status)}")
        return None if status else (int(address), size)

    def write(self, address: int, data: bytes) -> None:
        """Copies after the earlier launches on torch's current stream, and waits until it is done."""
        stream = current_stream(self._index)
        with made_current(self._index):
            _call(driver.cuMemcpyHtoDAsync, address, data, len(data), stream)
            _call(driver.cuStreamSynchronize, stream)

    def pack(self, arguments: Sequence[Bound]) -> bytes:
        return b"".join([self._encode(argument) for argument in arguments])

    def _encode(self, argument: Bound) -> bytes:
        if isinstance(argument, bytes):
            return argument
        if isinstance(argument, View):
            return self._encode(argument.tensor) + argument.tail
        if isinstance(argument, TensorMap):
            with made_current(self._index):
                address, dtype = argument.tensor.data_ptr(), argument.tensor.dtype
                return _encode_map(address, dtype, argument.dims, argument.strides, argument.box, argument.swizzle)
        return argument.data_ptr().to_bytes(8, "little")

    def _attribute(self, which: Any) -> int:
        return int(_call(driver.cuFuncGetAttribute, which, self._handle))

    def _why(self, status: Any, block: tuple[int, ...], shared_bytes: int) -> str:
        if shared_bytes > self._most_shared:
            return f"it asks for {shared_bytes} bytes of dynamic shared memory, and this GPU has {self._most_shared}"
        if (threads := block[0] * block[1] * block[2]) > self._most_threads:
            return f"its registers or launch bounds allow {self._most_threads} threads in a block, not {threads}"
        return _explain(status)


@functools.lru_cache(maxsize=4096)
def _configuration(shape: tuple[int, ...], stream: int, dependent: bool) -> Any:
    made = driver.CUlaunchConfig()
    made.gridDimX, made.gridDimY, made.gridDimZ, made.blockDimX, made.blockDimY, made.blockDimZ = shape[:6]
    made.sharedMemBytes, made.hStream = shape[6], stream
    if dependent:
        attribute = driver.CUlaunchAttribute()
        attribute.id = driver.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION
        attribute.value.programmaticStreamSerializationAllowed = 1
        made.attrs, made.numAttrs = [attribute], 1
    return made


@functools.lru_cache(maxsize=1024)
def _encode_map(
    address: int,
    dtype: torch.dtype,
    dims: tuple[int, ...],
    strides: tuple[int, ...],
    box: tuple[int, ...],
    swizzle: int,
) -> bytes:
    encoded = _call(
        driver.cuTensorMapEncodeTiled,
        getattr(driver.CUtensorMapDataType, f"CU_TENSOR_MAP_DATA_TYPE_{DATA_TYPES[dtype]}"),
        len(dims),
        address,
        [driver.cuuint64_t(size) for size in dims],
        [driver.cuuint64_t(stride) for stride in strides or (16,)],  # the driver wants an array even for one dimension
        [driver.cuuint32_t(size) for size in box],
        [driver.cuuint32_t(1)] * len(dims),
        driver.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
        driver.CUtensorMapSwizzle(_SWIZZLES.index(swizzle)),
        driver.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_128B,
        driver.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
    )
    return ctypes.string_at(encoded.getPtr(), PARAMETER_BYTES)


@functools.cache
def _primary_context(index: int) -> int:
    """The context that torch uses too."""
    _call(driver.cuInit, 0)
    return int(_call(driver.cuDevicePrimaryCtxRetain, _call(driver.cuDeviceGet, index)))


def _call(function: Any, *arguments: Any) -> Any:
    status, *results = function(*arguments)
    if status:
        raise KernelError("launch", f"{function.__name__} failed: {_explain(status)}")
    return results[0] if results else None


def _explain(status: Any) -> str:
    _, text = driver.cuGetErrorString(status)
    return f"{text.decode()} ({status.name})"
