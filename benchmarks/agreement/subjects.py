"""The launches that are counted. As a program it runs them on the GPU, for ncu to watch, and lists their kernels."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import torch

import fusedlab
from fusedlab import workbook
from fusedlab.runtime import context, gpu
from fusedlab.workbook.cases import Case, Random
from fusedlab.workbook.declaration import Kernels

PATTERNS = [("float", stride, 1) for stride in (2, 12, 32, 33)] + [("float", 32, 4)]
PATTERNS += [(element, *shape) for element in ("float2", "float4") for shape in ((1, 1), (2, 1), (8, 2), (4, 4))]


@dataclass(frozen=True)
class Subject:
    source: str
    arch: str
    launch: Callable[..., Any]
    case: Case

    def run(self, device: str) -> list[context.Launch]:
        case = self.case.drawn().copied(device)
        with fusedlab.simulate(self.arch), fusedlab.record() as log:
            case.call(partial(self.launch, Kernels(self.source)))
        return log.launches


def _launch_pattern(name: str, kernels: Kernels, x: torch.Tensor) -> None:
    kernels[name][1, 32](x, torch.empty_like(x))


def subjects(arch: str) -> dict[str, Subject]:
    """Each exercise's solution at its largest case, if a card of `arch` can run it, and then the patterns."""
    found = {
        exercise.name: Subject(
            exercise.solution,
            exercise.simulated_arch,
            exercise.launch,
            max(map(Case.of, exercise.cases), key=lambda case: case.size),
        )
        for exercise in workbook.exercises()
        if exercise.arch == arch or (exercise.arch[-1] != "a" and int(exercise.arch[3:]) <= int(arch[3:].rstrip("a")))
    }
    source = Path(__file__).with_name("patterns.cu").read_text(encoding="utf-8")
    for name in ("pattern<{},{},{}>".format(*pattern) for pattern in PATTERNS):
        found[name] = Subject(source, context.DEFAULT_ARCH, partial(_launch_pattern, name), Case.of(Random(2048)))
    return found


if __name__ == "__main__":
    for subject_name, subject in subjects(gpu.card(0).arch).items():
        with fusedlab.record() as launched:
            try:
                subject.run("cuda")
                torch.cuda.synchronize()
            except Exception as error:
                print(f"{subject_name} failed: {str(error)[:200]}")
        print("\nRAN", json.dumps([subject_name, [launch.kernel for launch in launched.launches]]), flush=True)
