"""What a program written against a release relies on. A list here may grow, and nothing in it may go or change.

The workbook's part is in tests/public_api/.
"""

import inspect
import operator
import pickle
import pickletools
import typing

import pytest
import torch
import typer

import fusedlab
from fusedlab import authoring, cli, errors

SIGNATURES = {
    "Kernel": "source, name, *, debug=False",
    "Kernel.from_file": "path, name, include=(), *, debug=False, define=None",
    "Kernel.ptx": "self, arch=None",
    "Kernel.resources": "self, arch=None",
    "Kernel.sass": "self, arch=None",
    "Kernel.set": "self, symbol, tensor",
    "KernelError": "kind, message, line=None, other_line=None, block=None, thread=None",
    "TensorMap": "tensor, box, swizzle=0",
    "backend": "graph, inputs, *, mode=None, options=None",
    "fuse": "model, *, verbose=False",
    "go_past": "*kinds",
    "record": "",
    "simulate": "arch='sm_80'",
    "tier": "name",
    "unfuse": "model",
    "nn.BatchNorm1d": None,  # torch's own
    "nn.BatchNorm2d": None,
    "nn.Conv1d": "*args, precision=None, **kwargs",
    "nn.Conv2d": "*args, precision=None, **kwargs",
    "nn.DilatedResidualBlock": "channels, kernel_size, dilation, *, precision=None",
    "nn.LinearScaleBatchNorm": "in_features, out_features, scale_shape, eps=1e-05, momentum=0.1, *, precision=None",
}
COMMANDS = {
    "autograder": "file --course --lessons --visibility --board --timeout",
    "bench": "rows --out --repeats --sweep --networks --show --recorded",
    "book": "folder --course --lessons --solutions",
    "calibrate": "name --out",
    "check-course": "folder --lessons --solutions --mutants",
    "demo": "",
    "doctor": "",
    "grade": "folder --out --course --lessons --roster --assignment --names --board --workers --timeout",
    "handout": "folder --install-from --course --lessons --solutions",
    "new-course": "folder",
    "refresh-course": "folder --lessons",
    "lab": "jupyter_options --folder --course --update",
    "progress": "--folder --course",
    "reset": "lesson --folder --course",
}
AUTHORING = """Answer Between BlockSize Case Course Exercise Kernels Ladder Medals Mismatch OneOf Random Range Run Rung
    Sampled Slip Technique Verdict calling check every_block repeated still_poisoned"""
DECLARED_WITH = {
    "Course": "exercises lessons_folder kernels_folder include points partial_credit worked_examples given_files",
    "Exercise": """name title file launch launcher reference cases range hints slips techniques medals ladder rung
        tolerance absolute_tolerance arch""",
    "Slip": "hint like kind when",
    "Technique": "missing advice counted measure at_most at_least against",
}
KINDS = "compile launch out-of-bounds misaligned race uninitialized barrier division-by-zero timeout unsupported"
NORM_KEYS = ("weight", "bias", "running_mean", "running_var", "num_batches_tracked")


def test_nothing_is_exported_by_accident():
    exported = {*fusedlab.__all__, *(f"nn.{name}" for name in fusedlab.nn.__all__)}
    exported |= {f"Kernel.{name}" for name in vars(fusedlab.Kernel) if not name.startswith("_")}
    assert exported == {*SIGNATURES, "nn", "workbook"}


@pytest.mark.parametrize("name", [name for name, released in SIGNATURES.items() if released is not None])
def test_a_signature_stays(name):
    parameters = inspect.signature(operator.attrgetter(name)(fusedlab)).parameters.values()
    bare = inspect.Signature([parameter.replace(annotation=parameter.empty) for parameter in parameters])
    assert str(bare) == f"({SIGNATURES[name]})"


def test_the_commands_and_their_flags_stay():
    commands = typer.main.get_command(cli.app).commands
    found = {name: " ".join(word for each in commands[name].params for word in each.opts) for name in commands}
    assert found == COMMANDS


def test_what_a_course_is_declared_with_stays():
    assert set(AUTHORING.split()) <= set(authoring.__all__)
    for name, released in DECLARED_WITH.items():
        assert set(released.split()) <= set(inspect.signature(getattr(authoring, name)).parameters)


def test_the_kinds_of_error_stay():
    assert " ".join(typing.get_args(errors.Kind)) == KINDS


def test_state_dict_keys_stay():
    block, linear = fusedlab.nn.DilatedResidualBlock(2, 3, 1), fusedlab.nn.LinearScaleBatchNorm(2, 3, (3,))
    assert list(block.state_dict()) == [*(f"norm.{key}" for key in NORM_KEYS), "conv.weight", "conv.bias"]
    assert list(linear.state_dict()) == ["scale", "gemm.weight", "gemm.bias", *(f"bn.{key}" for key in NORM_KEYS)]


def test_what_a_pickled_model_names_stays():
    """tests/nn/fusion/test_binding.py opens a model that the first release stored, under other names."""
    nn = fusedlab.nn
    fused = fusedlab.fuse(torch.nn.Sequential(torch.nn.BatchNorm1d(2), torch.nn.ReLU(), torch.nn.Conv1d(2, 2, 3)))
    layers = [nn.BatchNorm1d(1), nn.Conv1d(1, 1, 1), nn.Conv2d(1, 1, 1), nn.DilatedResidualBlock(1, 1, 1)]
    stored = pickle.dumps([fused, *layers, nn.LinearScaleBatchNorm(1, 1, 1)], protocol=2)
    named = {argument for opcode, argument, _ in pickletools.genops(stored) if opcode.name == "GLOBAL"}
    assert {name for name in named if name.startswith("fusedlab")} == {
        "fusedlab.nn.batchnorm BatchNorm1d",
        "fusedlab.nn.block DilatedResidualBlock",
        "fusedlab.nn.conv Conv1d",
        "fusedlab.nn.conv Conv2d",
        "fusedlab.nn.fusion.forward blank",
        "fusedlab.nn.linear LinearScaleBatchNorm",
    }
