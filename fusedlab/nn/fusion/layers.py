"""Tells which layer a step is, however it was written: as a module, a function or a method, in place or not."""

from typing import Any, Literal, NamedTuple

from torch import nn

from fusedlab.nn.fusion.steps import Name, Step
from fusedlab.ops import chain

Kind = Literal["conv", "norm", "activation", "add", "pool", "identity", "dropout", "linear", "scale"]


class Layer(NamedTuple):
    kind: Kind
    label: str  # for reports
    arguments: dict[str, Any]  # by name, however they were passed
    in_place: bool = False
    link: str = ""  # an activation, as a chain names it

    @property
    def settings(self) -> dict[str, Any]:
        return {name: value for name, value in self.arguments.items() if name != "input"}


_MODULES: dict[Kind, tuple[type[nn.Module], ...]] = {
    "conv": (nn.Conv1d, nn.Conv2d),
    "norm": (nn.BatchNorm1d, nn.BatchNorm2d),
    "activation": tuple(activation.module for activation in chain.ACTIVATIONS.values()),
    "pool": (nn.MaxPool1d, nn.MaxPool2d),
    "identity": (nn.Identity,),
    "dropout": (nn.Dropout, nn.Dropout1d, nn.Dropout2d),
    "linear": (nn.Linear,),
}

# By a function's or a method's bare name: its kind, its label, and its parameters after `input`.
_CONV = "weight bias stride padding dilation groups"
_POOL = "kernel_size stride padding dilation ceil_mode return_indices"
_FUNCTIONS: dict[str, tuple[Kind, str, str]] = {
    "conv1d": ("conv", "Conv1d", _CONV),
    "conv2d": ("conv", "Conv2d", _CONV),
    "batch_norm": ("norm", "BatchNorm", "running_mean running_var weight bias training momentum eps"),
    "max_pool1d": ("pool", "MaxPool1d", _POOL),
    "max_pool2d": ("pool", "MaxPool2d", _POOL),
    "add": ("add", "residual", "other"),
    "mul": ("scale", "scale", "other"),
    "linear": ("linear", "Linear", "weight bias"),
    **{f"dropout{rank}": ("dropout", "Dropout", "p training inplace") for rank in ("", "1d", "2d")},
    **{
        name: ("activation", each.module.__name__, " ".join([*filter(None, [each.parameter]), *each.form, "inplace"]))
        for name, each in chain.ACTIVATIONS.items()
    },
}
_OWNERS = ("", "operator", "torch", "torch.Tensor", "torch.nn.functional")  # a method has none
_OTHER_SIGNATURES = ("torch.batch_norm", "torch.dropout")  # these take their arguments in another order
_OPERATORS_IN_PLACE = {"iadd": "add_", "imul": "mul_"}


def layer_of(step: Step) -> Layer | None:
    layer = _of_function(step) if step.module is None else _of_module(step, step.module)
    return layer if layer is not None and "input" in layer.arguments else None


def _of_module(step: Step, module: nn.Module) -> Layer | None:
    kind = next((kind for kind, classes in _MODULES.items() if isinstance(module, classes)), None)
    if kind is None or (arguments := _by_name(step, "")) is None:
        return None
    return Layer(kind, type(module).__name__, arguments, bool(getattr(module, "inplace", False)))


def _of_function(step: Step) -> Layer | None:
    owner, _, name = step.target.rpartition(".")
    name = _OPERATORS_IN_PLACE.get(name, name)
    bare = name.removesuffix("_")
    if bare not in _FUNCTIONS or owner not in _OWNERS or step.target in _OTHER_SIGNATURES:
        return None
    kind, label, parameters = _FUNCTIONS[bare]
    if (arguments := _by_name(step, parameters)) is None or not isinstance(arguments.get("inplace", False), bool):
        return None
    in_place = arguments.pop("inplace", False) or name != bare
    if kind == "dropout" and (arguments.get("training") is False or arguments.get("p") == 0):
        return Layer("identity", label, arguments)
    if kind == "activation":
        link = chain.link_of_call(chain.ACTIVATIONS[bare].function, arguments)
        return None if link is None else Layer(kind, label, arguments, in_place, link)
    if kind == "pool":
        arguments["rank"] = 1 if bare == "max_pool1d" else 2
        return Layer(kind, label, arguments) if arguments.pop("return_indices", False) is False else None
    if kind == "add" and not all(isinstance(arguments.get(key), Name) for key in ("input", "other")):
        return None
    return Layer(kind, label, arguments, in_place)


def _by_name(step: Step, parameters: str) -> dict[str, Any] | None:
    """None if the step has any other argument, such as `alpha` or `out`."""
    names = ["input", *parameters.split()]
    if len(step.arguments) > len(names) or not set(step.keywords) <= set(names[len(step.arguments) :]):
        return None
    return dict(zip(names, step.arguments, strict=False)) | step.keywords
