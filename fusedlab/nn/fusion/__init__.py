"""`fuse`: puts our kernels into a model that was written for PyTorch. `unfuse` takes them out."""

from collections.abc import Iterator
from typing import TypeVar

from torch import nn
from torch.nn.utils import parametrize

from fusedlab.nn import BatchNorm1d, BatchNorm2d, Conv1d, Conv2d, DilatedResidualBlock, LinearScaleBatchNorm
from fusedlab.nn.fusion.binding import unbind
from fusedlab.nn.fusion.forward import fuse_forward
from fusedlab.nn.fusion.rewriting import Findings
from fusedlab.nn.fusion.steps import Untraceable
from fusedlab.nn.fusion.tracing import CONTAINERS
from fusedlab.nn.plain import PlainBlock, PlainLinear

_Model = TypeVar("_Model", bound=nn.Module)

# Each of our classes, with the plain one that does the same.
_OURS: dict[type[nn.Module], type[nn.Module]] = {
    BatchNorm1d: nn.BatchNorm1d,
    BatchNorm2d: nn.BatchNorm2d,
    Conv1d: nn.Conv1d,
    Conv2d: nn.Conv2d,
    DilatedResidualBlock: PlainBlock,
    LinearScaleBatchNorm: PlainLinear,
}
_OUR_CONVS: dict[type[nn.Module], type[nn.Module]] = {nn.Conv1d: Conv1d, nn.Conv2d: Conv2d}
_CONVS, _NORMS = (nn.Conv1d, nn.Conv2d), (nn.BatchNorm1d, nn.BatchNorm2d)

_THE_BACKEND = 'Try torch.compile(model, backend="fusedlab")'
_NEVER_SEEN = f"no forward of its parent calls it. {_THE_BACKEND}"


def fuse(model: _Model, *, verbose: bool = False) -> _Model:
    """Moves the parts of `model` that our kernels can run onto them, in place, and returns `model`.

    Each call then takes the kernels where they pay at its sizes. The parameters, buffers and `state_dict` stay as they
    are. `verbose` prints what was replaced, and what was left and why.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"fuse takes a torch.nn.Module, not a {type(model).__name__}")
    ours = {part for module in model.modules() if type(module) in _OURS for part in module.modules()}
    others = [module for module in model.modules() if module not in ours]
    findings = _fuse_forwards(others)
    for path, module in model.named_modules():
        if type(module) in _OURS:
            outcome = "already runs on our kernels"
        elif findings.fused.get(module):
            outcome = f"fused {findings.fused[module]}"
        elif module in ours or module in findings.fused:
            continue
        elif isinstance(module, _NORMS):
            outcome = f"left: {findings.left.get(module, _NEVER_SEEN)}"
        elif isinstance(module, _CONVS):
            outcome = _replace_conv(module, findings.left.get(module))
        else:
            continue
        if verbose:
            print(f"{path or 'the model'} ({type(module).__name__}): {outcome}")
    return model


def unfuse(model: _Model) -> _Model:
    """Turns all that `fuse` changed, and the modules of `fusedlab.nn`, into plain PyTorch, in place. Returns `model`.

    Its parameters, buffers, hooks and `state_dict` stay as they are.
    """
    if not isinstance(model, nn.Module):
        raise TypeError(f"unfuse takes a torch.nn.Module, not a {type(model).__name__}")
    plain = {module: _plain_class(module) for module in model.modules() if isinstance(module, tuple(_OURS))}
    for module in model.modules():
        unbind(vars(module))
    for module, kind in plain.items():
        module.__class__ = kind
        for name in ("precision", "chosen_by_fuse"):
            vars(module).pop(name, None)
    return model


def _plain_class(module: nn.Module) -> type[nn.Module]:
    ours = parametrize.type_before_parametrizations(module)
    if ours not in _OURS:
        raise TypeError(f"{ours.__name__} is a subclass of a fusedlab module, so unfuse has no plain class for it")
    if ours is type(module):
        return _OURS[ours]
    return type(f"Parametrized{_OURS[ours].__name__}", (_OURS[ours],), dict(vars(type(module))))


def _fuse_forwards(modules: list[nn.Module]) -> Findings:
    """`modules` has parents first. A parent traces through its Sequentials, so its findings replace theirs."""
    everything = Findings()
    for module in reversed(modules):
        if type(module).forward is nn.Module.forward or not (layers := list(_traceable_layers(module))):
            continue
        try:
            findings = fuse_forward(module)
        except Untraceable as reason:
            unseen = [layer for layer in layers if layer not in everything.left]
            findings = Findings(left=dict.fromkeys(unseen, f"{type(module).__name__}.forward {reason}. {_THE_BACKEND}"))
        everything.fused |= findings.fused
        everything.left |= findings.left
    return everything


def _traceable_layers(module: nn.Module) -> Iterator[nn.Module]:
    for child in module.children():
        if isinstance(child, _CONVS + _NORMS):
            yield child
        elif isinstance(child, CONTAINERS):
            yield from _traceable_layers(child)


def _replace_conv(conv: nn.Conv1d | nn.Conv2d, why_alone: str | None) -> str:
    """Only the class changes, so the layer keeps its hooks, and its place in whatever holds it."""
    if type(conv) not in _OUR_CONVS or "forward" in conv.__dict__:
        return f"left: it is a subclass, is parametrized, or has a forward of its own. {_THE_BACKEND}"
    conv.__class__ = _OUR_CONVS[type(conv)]  # type: ignore[assignment]
    vars(conv).update(precision=None, chosen_by_fuse=True)
    return f"replaced, but fused with nothing: {why_alone}" if why_alone else "replaced"
