"""Runs a C++ launcher on the simulator, to learn which launches it makes. See source/launchers.py."""

import contextlib
import ctypes
import functools
import io
import re
import struct
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch

from fusedlab import sim
from fusedlab.errors import KernelError, Triple
from fusedlab.runtime import compiler, signature
from fusedlab.runtime.arguments import Arguments, Holder, dtypes_of
from fusedlab.runtime.build import MAIN_FILE
from fusedlab.runtime.signature import Kind, Parameter
from fusedlab.runtime.source import Source, launchers
from fusedlab.sim import launching
from fusedlab.sim.memory.space import KEPT_ALIGNMENT

# The launcher gets a tensor's number in the high bits of an address that leads nowhere: a host cannot read it either.
_TENSOR_SHIFT = 44
_FIRST_NUMBER = 0xA5B01  # so that no two sizes or likely floats, side by side in a struct, look like such an address
_GPU_ALIGNMENT = 256
_HEAD = struct.Struct("<i7I2i")
_UNNAMED_NAMESPACE = re.compile(r"(?:<unnamed>|\(anonymous namespace\))::")
_CALLS_KEPT = 256

Shape = tuple[Triple, Triple, int]  # the grid, the block, and the bytes of dynamic shared memory


class Launch(NamedTuple):
    kernel: str
    shape: Shape
    values: list[Any]


class _Pointer(NamedTuple):
    address: int
    dtypes: tuple[torch.dtype, ...]


class HostLauncher:
    def __init__(self, source: Source, name: str, arch: str) -> None:
        plain_name = signature.plain_name(name)
        unit, self._kernels = launchers.rewritten(source.files, plain_name)
        names = [name, signature.probe(name)]
        (built,) = compiler.build_each(unit.text, names, [(compiler.virtual(arch), False)], (), unit.included)
        texts = unit.included | {path: file.text for path, file in source.files.files.items()}
        self._program = sim.Program(built.ptx, built.symbols[0], texts, MAIN_FILE)
        written = [each.parameters for each in source.files.declarations if plain_name in each.names and each.has_body]
        as_a_kernel = [f"__global__ {plain_name}({', '.join(each)}) {{" for each in written]
        self._parameters = signature.parameters(name, built.symbols[1], as_a_kernel)
        self._arguments = Arguments(name, self._parameters)
        self._name = name
        # A launcher cannot read its tensors, so the same numbers give the same launches. Simulating it again would
        # take longer than most kernels do on a GPU.
        self._logged = functools.lru_cache(_CALLS_KEPT)(self._simulate)

    def launches(self, values: Sequence[Any]) -> list[Launch]:
        bound = self._arguments.bind(values)
        if not all(isinstance(each, bytes | torch.Tensor) for each in bound):
            raise KernelError("unsupported", f"{self._name} takes a tensor map or an accessor: launch its kernel")
        packed = [each if isinstance(each, bytes) else _address(index, values) for index, each in enumerate(bound)]
        logged, printed = self._logged(tuple(packed))
        if printed:
            print(end=printed, flush=True)
        return [Launch(name, shape, [self._given(each, values) for each in noted]) for name, shape, noted in logged]

    def _simulate(self, packed: tuple[bytes, ...]) -> tuple[list[Launch], str]:
        """Its launches, with each pointer and struct as it was logged, and what it printed."""
        variables = {region.name: content for region, content in self._program.layout.variables}
        if "fusedlab_log_size" not in variables:  # the optimiser saw that it never launches
            return [], ""
        variables["fusedlab_log_size"][:] = 0
        try:
            # Not kept for the stepper, which counts the kernels' launches, and has no debug build of this.
            with contextlib.redirect_stdout(io.StringIO()) as printed:
                launching.launch(self._program, (1, 1, 1), (1, 1, 1), 0, packed)
        except KernelError:
            print(end=printed.getvalue(), flush=True)
            raise
        size = int.from_bytes(variables["fusedlab_log_size"].tobytes(), "little")
        if size > (limit := variables["fusedlab_log"].size):
            raise KernelError("unsupported", f"{self._name}'s launches have over {limit:,} bytes of arguments in all")
        log, found = io.BytesIO(variables["fusedlab_log"][:size].tobytes()), []
        while log.tell() < size:
            found.append(self._read(log))
        return found, printed.getvalue()

    def _read(self, log: io.BytesIO) -> Launch:
        number, *sizes, shared_bytes, title_bytes, count = _HEAD.unpack(log.read(_HEAD.size))
        title = _item(log, title_bytes).rstrip(b"\0").decode(errors="replace")
        kernel = self._kernels[number]
        name = "::".join([*kernel.namespaces, kernel.names[0]])
        if listed := re.search(r"\[(?:with )?(\w+ = .*)\]$", _UNNAMED_NAMESPACE.sub("", title)):
            name += f"<{', '.join(re.split(r'(?:^|, )[A-Za-z_0-9]+ = ', listed[1])[1:])}>"
        values = []
        for _ in range(count):
            parameter = signature.described(int.from_bytes(_item(log, 4), "little"))
            values.append(_noted(parameter, _item(log, 8 if parameter.pointer else parameter.size)))
        return Launch(name, (tuple(sizes[:3]), tuple(sizes[3:]), shared_bytes), values)

    def _given(self, noted: Any, given: Sequence[Any]) -> Any:
        """What a kernel gets for a logged argument, in a call with these values."""
        if isinstance(noted, _Pointer):
            return self._tensor(*noted, given)
        if not isinstance(noted, bytes):
            return noted
        same = (each for each in given if isinstance(each, ctypes.Structure) and bytes(each) == noted)
        return next(same, None) or self._struct(noted, given)

    def _struct(self, noted: bytes, given: Sequence[Any]) -> Holder:
        """With its real address in place of each stand-in for a tensor's."""
        content, pointers, tensors = bytearray(noted), [], {}
        for at in range(0, len(noted), 8):
            if owner := _owner(int.from_bytes(noted[at : at + 8], "little"), given):
                index, offset = owner
                content[at : at + 8] = int(given[index].data_ptr() + offset).to_bytes(8, "little")
                pointers.append(at)
                tensors[self._parameters[index].name] = given[index]
        holder: Holder = _opaque(len(noted)).from_buffer_copy(content)
        holder.pointers, holder.tensors = pointers, tensors
        return holder

    def _tensor(self, address: int, dtypes: tuple[torch.dtype, ...], given: Sequence[Any]) -> torch.Tensor | None:
        """The rest of the tensor that the address points into."""
        if not address:
            return None
        if (owner := _owner(address, given)) is None:
            raise KernelError("out-of-bounds", f"{self._name} gives a kernel a pointer into none of its tensors")
        tensor: torch.Tensor = given[owner[0]]
        offset = owner[1]
        dtype = tensor.dtype if not dtypes or tensor.dtype in dtypes else dtypes[0]
        if not offset and dtype == tensor.dtype:
            return tensor
        if (tensor.storage_offset() * tensor.itemsize + offset) % dtype.itemsize:
            raise KernelError(
                "misaligned", f"{self._name} gives a kernel a {dtype} pointer {offset} bytes into a tensor"
            )
        size = (tensor.nbytes - offset) // dtype.itemsize * dtype.itemsize
        return tensor.detach().view(-1).view(torch.uint8)[offset : offset + size].view(dtype)


def _item(log: io.BytesIO, size: int) -> bytes:
    """Each is padded to whole words of 8 bytes."""
    return log.read(-(-size // 8) * 8)[:size]


def _noted(parameter: Parameter, raw: bytes) -> Any:
    if parameter.pointer:
        return _Pointer(int.from_bytes(raw, "little"), dtypes_of(parameter))
    if parameter.kind is Kind.OTHER:
        return raw
    if parameter.kind in (Kind.FLOAT, Kind.BFLOAT):
        return torch.frombuffer(bytearray(raw), dtype=dtypes_of(parameter)[0]).item()
    return int.from_bytes(raw, "little", signed=parameter.kind is Kind.SIGNED)


@functools.cache
def _opaque(size: int) -> Any:
    return type("Struct", (Holder,), {"_fields_": [("content", ctypes.c_ubyte * size)]})


def _address(index: int, given: Sequence[Any]) -> bytes:
    """It keeps the tensor's alignment, up to its allocator's. More would differ by chance from call to call."""
    kept = given[index].data_ptr() % (_GPU_ALIGNMENT if given[index].is_cuda else KEPT_ALIGNMENT)
    return int((_FIRST_NUMBER + index << _TENSOR_SHIFT) + kept).to_bytes(8, "little")


def _owner(address: int, given: Sequence[Any]) -> tuple[int, int] | None:
    """The index of the tensor that an address points into or just past, and how many bytes into it."""
    index = (address >> _TENSOR_SHIFT) - _FIRST_NUMBER
    if not 0 <= index < len(given) or not isinstance(given[index], torch.Tensor):
        return None
    offset = address - int.from_bytes(_address(index, given), "little")
    return (index, offset) if 0 <= offset <= given[index].nbytes else None
