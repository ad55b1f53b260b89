import gc
import os

import pytest
import torch
from hypothesis import HealthCheck, settings

from fusedlab.runtime import compiler
from fusedlab.workbook import courses

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=15, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
gc.set_threshold(50_000)  # the simulator keeps what it decodes, so frequent collections find nothing


def pytest_addoption(parser):
    parser.addoption("--thorough", action="store_true", help="try every mutant, answer and lesson, and not a sample")
    parser.addoption("--shard", nargs=2, type=int, metavar=("K", "N"), help="run every Nth test, from the Kth")


def pytest_configure(config):
    config.addinivalue_line("markers", "thorough: runs only with --thorough")
    config.addinivalue_line("markers", "both_compilers: runs once through each compiler")
    config.addinivalue_line("markers", "nvrtc(reason): needs NVRTC, and is skipped without it")
    config.addinivalue_line("markers", "clang: runs through clang, and is skipped without it")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_compilers"):
        metafunc.parametrize("compiler_name", ["nvrtc", "clang"], indirect=True)


@pytest.hookimpl(trylast=True)  # after -m and -k
def pytest_collection_modifyitems(config, items):
    """For compute-sanitizer, which follows one process, and so cannot use xdist's workers."""
    if shard := config.getoption("shard"):
        items[:] = items[shard[0] :: shard[1]]


def pytest_runtest_setup(item):
    if item.get_closest_marker("thorough") and not item.config.getoption("thorough"):
        pytest.skip("needs --thorough")
    if item.get_closest_marker("gpu") and not torch.cuda.is_available():
        pytest.skip("needs a CUDA GPU")


@pytest.fixture(autouse=True)
def compiler_name(request):
    """The compiler that the test and its subprocesses use. FUSEDLAB_COMPILER=clang skips NVRTC's tests, as on a Mac."""
    marked = [name for name in ("nvrtc", "clang") if request.node.get_closest_marker(name)]
    wanted = {*marked, *([request.param] if hasattr(request, "param") else [])}
    if request.node.get_closest_marker("gpu"):
        wanted.add("nvrtc")
    if not wanted:
        yield compiler.name()
        return
    name = "nvrtc" if "nvrtc" in wanted else "clang"
    if (
        len(wanted) > 1
        or not compiler.is_installed(name)
        or os.environ.get("FUSEDLAB_COMPILER", name) not in (name, "")
    ):
        reasons = [reason for mark in request.node.iter_markers(name) for reason in mark.args]
        pytest.skip(": ".join([f"needs {name}", *reasons]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FUSEDLAB_COMPILER", name)
        yield name


@pytest.fixture(autouse=True, scope="module")
def short_collections():
    """Hides what earlier modules keep from the garbage collector. Each shell that a test closes runs it in full."""
    gc.collect()
    gc.freeze()


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    """Where a kernel runs: "cpu" is the simulator."""
    return request.param


@pytest.fixture(autouse=True)
def our_course():
    """A command that is given `--course` leaves that one current."""
    yield
    courses.use(None)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)
