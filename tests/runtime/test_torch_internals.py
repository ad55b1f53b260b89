"""A torch that lacks the private names we use, or whose GPU our compiler cannot serve."""

import ast
import contextlib
import functools
import re
import runpy
import subprocess
import sys
import types
from pathlib import Path

import pytest
import torch
from support.targets import restored_switches  # noqa: F401
from torch import nn
from torch.autograd import forward_ad

import fusedlab
from fusedlab.runtime import gpu, torch_internals

# Each with the function that needs it.
PRIVATE = {
    "_C._cuda_getDevice": "current_device",
    "_C._cuda_getCurrentRawStream": "current_stream",
    "_C._dynamo.guards._empty_strided_cuda": "empty_on_current_gpu",
    "cuda._sleep": "spin_gpu",
    "_C._get_fp32_precision_getter": "fp32_precision",
    "_C._len_torch_dispatch_stack": "dispatch_modes",
    "_C._get_tracing_state": "is_jit_tracing",
    "_C._has_storage": "has_storage",
    "_C._are_functorch_transforms_active": "is_transformed",
    "autograd.forward_ad._current_level": "is_transformed",
    "_C._dynamo.guards.TensorGuards": "tensor_guard",
    "_C._dynamo": "tensor_guard",
    "nn.modules.module._has_any_global_hook": "may_have_hooks",
    "nn.Conv1d._conv_forward": "plain_convolution",
}
OF_A_MODULE = ("_modules", "_parameters", "_buffers", "_forward_hooks", "_forward_pre_hooks", "_backward_hooks")


@contextlib.contextmanager
def lacking(*paths):
    """Only for an import: torch's own public functions need them back."""
    with pytest.MonkeyPatch.context() as patch:
        for path in paths:
            if path in OF_A_MODULE:
                bare = nn.Module()
                del vars(bare)[path]
                patch.setattr(nn, "Module", lambda bare=bare: bare)
                continue
            *owners, name = path.split(".")
            patch.delattr(functools.reduce(getattr, owners, torch), name, raising=False)
        yield


def internals_without(*paths):
    with lacking(*paths):
        return types.SimpleNamespace(**runpy.run_path(torch_internals.__file__))


@pytest.mark.parametrize("path", [*PRIVATE, *OF_A_MODULE])
def test_each_name_may_be_missing(path):
    public, x = internals_without(path), torch.randn(2, 3, 8)
    if path in PRIVATE:
        assert getattr(public, PRIVATE[path]).__code__.co_filename == torch_internals.__file__

    torch.backends.cudnn.conv.fp32_precision, torch.backends.cuda.matmul.fp32_precision = "ieee", "tf32"
    assert [public.fp32_precision("cuda", op) for op in ("conv", "matmul")] == ["ieee", "tf32"]
    assert public.has_storage(x) and not public.is_transformed() and not public.is_jit_tracing()
    inside = []
    torch.vmap(lambda row: inside.extend([public.is_transformed(), not public.has_storage(row)]) or row)(x)
    with forward_ad.dual_level():
        assert [*inside, public.is_transformed()] == [True, True, True]

    fits = public.tensor_guard([x])
    assert fits(x + 1) and not any(map(fits, [x.double(), x[:1], x.mT.contiguous().mT, x.to("meta")]))
    with torch.autocast("cpu"):
        assert not fits(x)

    conv = nn.Conv1d(3, 3, 4, padding="same", padding_mode="reflect")
    assert torch.equal(public.plain_convolution(conv, x, conv.weight, conv.bias), conv(x))
    assert dict(public.children_of(nn.Sequential(conv, inner := nn.Sequential(conv)))) == {"0": conv, "1": inner}
    conv.register_forward_hook(print)
    assert public.may_have_hooks(conv)


@pytest.mark.parametrize("padding", ["same", "valid", (1, 2)])
def test_the_padding_that_a_convolution_keeps_may_be_missing(padding):
    conv = nn.Conv2d(1, 1, (2, 4), padding=padding, dilation=(1, 3), padding_mode="reflect")
    kept = vars(conv).pop("_reversed_padding_repeated_twice")
    assert torch_internals.edge_padding(conv) == tuple(kept)


def test_an_operator_that_cannot_be_intercepted_is_left_as_it_is():
    op = types.SimpleNamespace()
    torch_internals.intercept(op, pytest.fail)
    assert not vars(op)


@pytest.mark.parametrize("missing", ["lowerings", "make_fallback", "tag_to_layout_constraint", None])
def test_an_inductor_that_lacks_a_name_is_left_to_meet_the_operator_itself(missing, monkeypatch):
    op, declared = torch.ops.aten.relu.default, []
    names = {"lowerings": {}, "make_fallback": lambda op, **_: declared.append(op), "tag_to_layout_constraint": str}
    names.pop(missing, None)
    monkeypatch.setitem(sys.modules, "torch._inductor.lowering", types.SimpleNamespace(**names))
    torch_internals.declare_to_inductor(op)
    assert declared == ([] if missing else [op])


def test_the_layers_import_and_train_without_any_of_them():
    script = f"""
import sys
sys.path[:0] = {sys.path!r}
import functools, pytest, torch
with pytest.MonkeyPatch.context() as patch:
    for *owners, name in (path.split(".") for path in {[path for path in PRIVATE if "hook" not in path]}):
        patch.delattr(functools.reduce(getattr, owners, torch), name, raising=False)
    import fusedlab.nn
from support.cases import assert_same_step, case, exact_step, step
module, twin, x = case("fused", "cpu")
for batch in (x, 1 - x):
    with fusedlab.simulate("sm_75"), fusedlab.record() as log:
        assert_same_step(step(module, batch), exact_step(twin, batch), 2e-5)
    assert log.launches and not log.fallbacks
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_no_other_file_reaches_into_torch():
    for file in Path(fusedlab.__file__).parent.rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text())) if file != Path(torch_internals.__file__) else ():
            names = [ast.unparse(node)] if isinstance(node, ast.Attribute) else []
            if isinstance(node, ast.Import | ast.ImportFrom):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".lstrip(".") for alias in node.names]
            assert not [name for name in names if re.match(r"torch(\.\w+)*\._[^_]", name)], file


@pytest.mark.nvrtc("only NVRTC can be older than a card")
@pytest.mark.parametrize(
    ("hip", "capability", "reason"),
    [("7.0", None, "ROCm"), (None, (99, 0), "newer"), (None, (7, 0), "oldest"), (None, (9, 0), None)],
)
def test_a_gpu_that_the_compiler_cannot_serve(hip, capability, reason, monkeypatch):
    monkeypatch.setattr(torch.version, "hip", hip)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(gpu, "card", lambda _: gpu.Card(tuple(capability), 1, 1))  # as under ROCm, it fails for None
    assert reason in gpu.unavailable_reason.__wrapped__() if reason else gpu.unsupported() is None
