"""Hands CPU tensors to the simulator."""

import ctypes
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from fusedlab import sim
from fusedlab.errors import KernelError
from fusedlab.runtime import sparse, unwritten
from fusedlab.runtime.arguments import Bound, Holder, View
from fusedlab.runtime.tensor_map import TensorMap
from fusedlab.sim.arguments import Argument


def convert(
    name: str, value: Any, argument: Bound, to_buffer: Callable[[str, torch.Tensor], sim.Buffer] | None = None
) -> Argument:
    """`argument` is `value`, once bound."""
    to_buffer = to_buffer or _buffer
    if isinstance(value, Holder):
        return sim.Struct(bytes(value), value.pointers, [to_buffer(*named) for named in value.tensors.items()])
    if isinstance(value, ctypes.Structure):
        return sim.Struct(bytes(value), _pointer_offsets(type(value)))
    if isinstance(argument, bytes):
        return argument
    if isinstance(argument, TensorMap):
        buffer = to_buffer(name, argument.tensor)
        return sim.TensorMap(buffer, argument.dims, argument.strides, argument.box, argument.swizzle)
    if isinstance(argument, View):
        buffer = to_buffer(name, argument.tensor)
        # A diagnosis works an index out from an offset, which takes the row-major order.
        shape = buffer.shape if argument.tensor.is_contiguous() else (buffer.size // buffer.itemsize,)
        return replace(buffer, shape=shape, tail=argument.tail)
    return to_buffer(name, argument)


def _pointer_offsets(kind: Any) -> list[int]:
    if issubclass(kind, ctypes.Array):
        pitch = ctypes.sizeof(kind._type_)
        return [index * pitch + at for at in _pointer_offsets(kind._type_) for index in range(kind._length_)]
    if issubclass(kind, ctypes.Structure):
        fields = [field for base in kind.__mro__ for field in vars(base).get("_fields_", ())]
        return [getattr(kind, name).offset + at for name, member, *_ in fields for at in _pointer_offsets(member)]
    return [0] if issubclass(kind, ctypes.c_void_p | ctypes._Pointer) else []


def _buffer(name: str, tensor: torch.Tensor) -> sim.Buffer:
    """The bytes from the tensor's first element to its last, shared and not copied."""
    if sparse.holds(tensor):
        return sparse.buffer(name, tensor)
    shape, itemsize = tuple(tensor.shape), tensor.element_size()
    last = sum((size - 1) * stride for size, stride in zip(shape, tensor.stride(), strict=True))
    start = int(tensor.storage_offset()) * itemsize
    extent, fresh = slice(start, start + (last + 1) * itemsize * all(shape)), unwritten.mask(tensor)
    data, fresh = unwritten.bytes_of(tensor.untyped_storage())[extent], None if fresh is None else fresh[extent]
    if data.size < extent.stop - start:
        raise KernelError("launch", f"{name} reaches past the end of its storage, which has been freed or shrunk")
    return sim.Buffer(name, data, tensor.data_ptr(), itemsize, shape, fresh)
