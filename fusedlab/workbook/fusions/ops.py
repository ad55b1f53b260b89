"""Runs a model, and notes which bytes each of PyTorch's ops reads and writes."""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor, nn
from torch.nn.modules import module as every_module
from torch.utils.weak import WeakIdKeyDictionary

from fusedlab.profiler.tensors import tensors_in
from fusedlab.runtime import torch_internals

# A fused kernel has at most one op that is not element-wise, whose loop the others join. "other" joins nothing.
Kind = Literal["element-wise", "reduction", "product", "other"]

_WORDS: dict[Kind, str] = {
    "element-wise": "clone copy to_copy cat stack pad pad1d pad2d repeat flip roll upsample dropout bernoulli glu fill "
    "prelu hardswish hardsigmoid hardtanh mish gelu silu elu leaky softplus floor_divide",
    "product": "convolution mm addmm bmm baddbmm mv addmv",
    "reduction": "norm softmax pool1d pool2d pool3d sum mean var std max min amax amin logsumexp",
}
_LOOKUPS = ("embedding", "index", "index_select", "gather")  # they read no more of a table than they write


@dataclass(eq=False)
class Value:
    """What a tensor's memory holds, from one write to the next."""

    writer: "Op | None"  # None for an input, a parameter or a buffer
    bytes: int
    readers: "list[Op]" = field(default_factory=list)
    is_result: bool = False


@dataclass(frozen=True)
class Read:
    value: Value
    bytes: int
    place: tuple[int, ...]  # two reads of a value at one place are of the same bytes
    is_broadcast: bool


@dataclass(eq=False)
class Op:
    index: int
    name: str
    module: str
    kind: Kind
    reads: list[Read] = field(default_factory=list)
    writes: list[Value] = field(default_factory=list)

    @property
    def bytes(self) -> int:
        return sum(each.bytes for each in self.reads) + sum(each.bytes for each in self.writes)


def ops_of(model: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]) -> list[Op]:
    recorder = _Recorder()
    with undisturbed(model, inputs, keywords) as call, _following(model, recorder.modules):
        with torch_internals.watching_ops(recorder.note):
            result = call(model)
        for tensor in _dense_tensors_in(result):
            recorder.value_of(tensor).is_result = True
    return recorder.ops


@contextlib.contextmanager
def undisturbed(
    model: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]
) -> Iterator[Callable[[Callable[..., Any]], Any]]:
    """Gives a way to call the model that leaves its buffers, the inputs and the random generators as they were."""
    if not callable(model):
        raise TypeError(f"the model must be an nn.Module or a function, not {type(model).__name__}")
    modules = list(model.modules()) if isinstance(model, nn.Module) else []
    buffers = [(module, *named) for module in modules for named in module.named_buffers(recurse=False)]
    given = _dense_tensors_in([inputs, keywords])
    kept = [(tensor, tensor.detach().clone()) for tensor in (*given, *(buffer for _, _, buffer in buffers))]
    with torch.no_grad(), torch.random.fork_rng({each.device.index for each in given if each.is_cuda}):
        try:
            yield lambda function: function(*inputs, **keywords)
        finally:
            for module, name, buffer in buffers:
                setattr(module, name, buffer)
            for tensor, before in kept:
                if not tensor.is_meta and tensor.shape == before.shape and not torch.equal(tensor, before):
                    tensor.data.copy_(before)


@contextlib.contextmanager
def _following(model: Callable[..., Any], stack: list[str]) -> Iterator[None]:
    """Keeps the name of the module that is running on top of `stack`."""
    names = {module: name for name, module in model.named_modules()} if isinstance(model, nn.Module) else {}

    def enter(module: nn.Module, *_: object) -> None:
        stack.append(names.get(module, stack[-1]))

    def leave(*_: object) -> None:
        stack.pop()

    with (
        every_module.register_module_forward_pre_hook(enter),
        every_module.register_module_forward_hook(leave, always_call=True),
    ):
        yield


class _Recorder:
    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.modules = [""]
        self._values = WeakIdKeyDictionary()  # by storage, which views share

    def value_of(self, tensor: Tensor) -> Value:
        value: Value = self._values.setdefault(tensor.untyped_storage(), Value(None, _bytes(tensor)))
        return value

    def note(self, function: Any, arguments: Sequence[Any], keywords: Mapping[str, Any], result: Any) -> None:
        name = function.overloadpacket.__name__
        given, made = _dense_tensors_in([arguments, keywords]), _dense_tensors_in(result)
        is_in_place = (name.endswith("_") and torch.Tag.inplace_view not in function.tags) or "out" in keywords
        if not is_in_place:
            made = [each for each in made if not any(each.untyped_storage() is old.untyped_storage() for old in given)]
        if not made or "empty" in name:  # a view or an allocation, which launches nothing
            return
        name = name.strip("_").removeprefix("native_").removeprefix("safe_")
        if "batch_norm" in name:
            name = "batch_norm"
        op = Op(len(self.ops), name, self.modules[-1], _kind(name, function, arguments))
        self.ops.append(op)

        elements = max(each.numel() for each in made)
        if name in ("copy", "fill", "zero", "bernoulli") and is_in_place:
            given = given[1:]
        elif name.endswith("_like") or name.startswith("new_"):
            given = []
        for tensor in (each for each in given if each is not keywords.get("out")):
            size = min(_bytes(tensor), _bytes(made[0])) if name in _LOOKUPS else _bytes(tensor)
            is_broadcast = torch.Tag.pointwise in function.tags and size < elements * tensor.element_size()
            read = Read(self.value_of(tensor), size, (int(tensor.storage_offset()), size), is_broadcast)
            if read not in op.reads:
                op.reads.append(read)
                read.value.readers.append(op)
        for tensor in made:
            before = self._values.get(tensor.untyped_storage())
            if before and is_in_place and _bytes(tensor) < before.bytes:
                before.is_result = True  # the rest of it is still there for later ops
            op.writes.append(Value(op, _bytes(tensor)))
            self._values[tensor.untyped_storage()] = op.writes[-1]


def _kind(name: str, function: Any, arguments: Sequence[Any]) -> Kind:
    if name == "batch_norm":
        is_training = next((each for each in arguments if isinstance(each, bool)), False)
        return "reduction" if is_training else "element-wise"
    if torch.Tag.pointwise in function.tags:
        return "element-wise"
    words = {name, *name.split("_")}
    return next((kind for kind, known in _WORDS.items() if words & set(known.split())), "other")


def _bytes(tensor: Tensor) -> int:
    """An expanded dimension takes no memory."""
    sizes = (size for size, stride in zip(tensor.shape, tensor.stride(), strict=True) if stride or not size)
    return math.prod(sizes) * tensor.element_size()


def _dense_tensors_in(nest: Any) -> list[Tensor]:
    tensors = list(tensors_in(nest))
    if any(each.layout != torch.strided or each.is_nested for each in tensors):
        raise ValueError("the bytes of a sparse or nested tensor cannot be followed: the model must use dense ones")
    return tensors
