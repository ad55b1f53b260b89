"""Runs everything that needs a GPU, on any machine that has one and the packages of `.[test]`.

    python scripts/gpu_tests.py [tests] [notebooks] [sanitizer] [--logs FOLDER]

`tests` is the GPU half of the test suite, `notebooks` is nbval, and `sanitizer` runs the kernels' tests under each of
compute-sanitizer's four tools. With no part named it runs all three. It needs no install of fusedlab.
"""

import argparse
import itertools
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
PYTEST = [sys.executable, "-m", "pytest", "-q"]
CORES = min(os.cpu_count() or 2, 16)
WORKERS = ["-n", str(min(CORES, 14))]
WITHOUT_PACKAGING = ["--ignore=tests/docs", "--ignore=tests/install"]  # even collecting them needs Sphinx and hatchling
TOOLS = {
    "memcheck": ["--report-api-errors", "no"],  # cuda-bindings asks the driver for functions that it may not have
    "racecheck": [],
    "synccheck": [],
    "initcheck": ["--check-api-memory-access", "no"],  # PyTorch's `unfold` copies an empty tensor as it resizes it
}
# One after the other: the lessons' tests often wait for the GPU, and crawl while the library's long kernels hold it.
SANITIZED = {
    "library": [
        *(f"tests/nn/test_{name}.py" for name in ("batchnorm", "batchnorm2d", "block", "conv", "linear", "run")),
        *(f"tests/ops/test_{name}.py" for name in ("conv_gradients", "direct", "fused_conv", "mma")),
        *(f"tests/ops/test_{name}.py" for name in ("pointwise", "pooling")),
    ],
    "lessons": ["tests/course/test_solutions_on_a_gpu.py"],
}
# racecheck takes minutes on big tensors. The tests of a large mean have none.
SMALL = ["-m", "gpu", "-k", "(not large or large_mean) and not bit_for_bit and not more_elements"]
SHARDS = max(1, CORES // len(TOOLS))

Wave = dict[str, list[str]]  # commands that run side by side, by name


def waves(part: str) -> list[Wave]:
    if part == "tests":
        return [{part: [*PYTEST, *WORKERS, *WITHOUT_PACKAGING, "-m", "gpu", "-rfEP", "--durations=8"]}]
    if part == "notebooks":
        return [{part: [*PYTEST, *WORKERS, "--dist", "loadscope", "--nbval", "notebooks"]}]
    return [
        {
            f"{tool}-{name}-{shard}": [*sanitizer(tool), *PYTEST, *SMALL, "--shard", str(shard), str(SHARDS), *files]
            for tool in TOOLS
            for shard in range(SHARDS)
        }
        for name, files in SANITIZED.items()
    ]


def sanitizer(tool: str) -> list[str]:
    return [
        "compute-sanitizer",
        *("--tool", tool, *TOOLS[tool]),
        "--target-processes=application-only",  # and not NVRTC's child processes
        *("--launch-timeout", "300"),  # after its default of 10 s, a process that is still importing runs unchecked
        *("--error-exitcode", "1"),
    ]


def passes(name: str, command: list[str], logs: Path) -> bool:
    environment = os.environ | {"OMP_NUM_THREADS": "1"}
    environment["PYTHONPATH"] = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    if command[0] == "compute-sanitizer":  # it sees an overrun only if each tensor is an allocation of its own
        environment["PYTORCH_NO_CUDA_MEMORY_CACHING"] = "1"
        environment["FUSEDLAB_SANITIZING"] = "1"  # the tests then compute their references on the CPU
    log = logs / f"{name}.log"
    with log.open("wb") as output:
        status = subprocess.call(command, cwd=ROOT, env=environment, stdout=output, stderr=subprocess.STDOUT)
    ending = " | ".join(log.read_text(encoding="utf-8", errors="replace").splitlines()[-2:])
    print(f"{'FAILED' if status else 'ok'} {name}: {ending}", flush=True)
    return status == 0


def main() -> int:
    every_part = ["tests", "notebooks", "sanitizer"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*")
    parser.add_argument("--logs", type=Path, help="where each run's whole output goes (default: a temporary folder)")
    options = parser.parse_args()
    parts = options.parts or every_part
    if not set(parts) <= set(every_part):
        parser.error(f"the parts are {', '.join(every_part)}")
    if "sanitizer" in parts and not shutil.which("compute-sanitizer"):
        parser.error("compute-sanitizer is not on the PATH: install the CUDA toolkit, or name the other parts")

    sys.path.insert(0, str(ROOT))
    from fusedlab.runtime import gpu

    if reason := gpu.unavailable_reason():  # every test would be skipped, and that would pass
        parser.exit(1, f"This needs a GPU, but {reason}.\n")
    logs = options.logs or Path(tempfile.mkdtemp(prefix="fusedlab-gpu-"))
    logs.mkdir(parents=True, exist_ok=True)
    print(f"The logs are in {logs}", flush=True)
    results: list[bool] = []
    with ThreadPoolExecutor(CORES) as pool:
        for part in parts:
            for wave in waves(part):
                results += pool.map(passes, wave, wave.values(), itertools.repeat(logs))
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
