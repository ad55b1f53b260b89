"""The timer's logic runs here on a pretend card, whose clock is a stub. The tests marked gpu use a real one."""

import sys
from dataclasses import replace
from types import SimpleNamespace

import pytest
import torch
from support.course import filled

import fusedlab
from fusedlab import workbook
from fusedlab.bench import machine
from fusedlab.bench.results import RECORDED, Results
from fusedlab.bench.workloads import WORKLOADS
from fusedlab.course import COURSE
from fusedlab.profiler import card as cards
from fusedlab.runtime import cache, gpu
from fusedlab.workbook import Random, answers, pictures
from fusedlab.workbook.timing import measure, predicted, results, timer
from fusedlab.workbook.timing.ladder import Rung, calling
from fusedlab.workbook.timing.recording import RecordedLadder, Recording
from fusedlab.workbook.workers import WorkerError
from scripts import record_lessons, update_ladders

SCALE_RELU, SCALE_RELU_LADDER = COURSE.exercise("scale_relu"), COURSE.ladder("scale_relu")
PRETEND_MACHINE = {"card": "Pretend card"} | dict.fromkeys(("torch", "cudnn", "nvrtc", "date"), "0.1")
PEERS = ["PyTorch, two kernels", "torch.compile"]
INDEX = "const int i = blockIdx.x * blockDim.x + threadIdx.x;"
STORE = "if (i < n) y[i] = fmaxf(x[i] * factor, 0);"
WRONG_WHEN_LARGE = filled(SCALE_RELU, f"{INDEX} if (i < 1024) {STORE}")
FAULTS_WHEN_LARGE = filled(SCALE_RELU, f"{INDEX} if (i > 1024) y[i + (1ll << 40)] = 0; {STORE}")


def marks(timings):
    return timings._repr_mimebundle_()[1]["fusedlab"]


@pytest.fixture(autouse=True)
def nothing_answered_or_recorded(monkeypatch, tmp_path):
    monkeypatch.setattr(COURSE, "recorded_times", tmp_path / "recorded.json")
    Results(PRETEND_MACHINE, 30, []).save(COURSE.recorded_times)
    monkeypatch.setattr(timer, "_measured", {})
    monkeypatch.setattr(cards, "own_folder", lambda: tmp_path / "cards")
    monkeypatch.setitem(vars(SCALE_RELU), "range", None)  # whose large cases would catch the two faulty answers
    yield
    answers.forget()


@pytest.fixture
def pretend_card(monkeypatch):
    def call_here(function, *arguments, limits):
        try:
            return function(*arguments)
        except fusedlab.KernelError as error:
            raise WorkerError(str(error)) from None

    card = SimpleNamespace(unavailable=None, capability=(8, 0))
    monkeypatch.setattr(gpu, "unavailable_reason", lambda: card.unavailable)
    monkeypatch.setattr(gpu, "card", lambda index: gpu.Card(card.capability, 1, 0))
    monkeypatch.setattr(measure, "DEVICE", "cpu")
    monkeypatch.setattr(measure, "_microseconds", lambda call: 123.0)
    switches = [(switch, switch.allow_tf32) for switch in (torch.backends.cudnn, torch.backends.cuda.matmul)]
    monkeypatch.setattr(torch, "compile", lambda function, **options: function)
    monkeypatch.setattr(torch.compiler, "reset", lambda: None)
    monkeypatch.setattr(torch.backends.cudnn, "benchmark", False)
    monkeypatch.setattr(timer, "_worker", SimpleNamespace(call=call_here))
    monkeypatch.setattr(machine, "describe", lambda: PRETEND_MACHINE)
    monkeypatch.setattr(timer, "ceilings", lambda: results.Ceilings(1, 2, None))
    monkeypatch.setitem(SCALE_RELU_LADDER.case, "x", Random(2000))
    measure._problem.cache_clear()
    yield card
    for switch, allowed in switches:
        switch.allow_tf32 = allowed
    measure._problem.cache_clear()


def test_an_unanswered_exercise_is_not_timed():
    with pytest.raises(NotImplementedError, match=r"scale_relu .*is not done yet"):
        workbook.time_answer("scale_relu")


def test_the_learners_kernel_stands_beside_the_courses(pretend_card):
    answers.submit(SCALE_RELU, SCALE_RELU.solution)
    so_far, whole = workbook.time_answer("scale_relu"), workbook.timings("scale_relu")
    assert list(so_far.timed) == ["fused", "yours: fused", *PEERS]
    assert set(whole.timed) > set(so_far.timed)
    for timings in (so_far, whole):
        assert "Measured here: Pretend card" in str(timings)
        assert marks(timings) == {"varies": True}


@pytest.mark.parametrize(("source", "words"), [(WRONG_WHEN_LARGE, "wrong at full size"), (FAULTS_WHEN_LARGE, "failed")])
def test_a_kernel_that_fails_at_full_size_gets_no_time(pretend_card, source, words):
    assert answers.submit(SCALE_RELU, source).passed
    timings = workbook.time_answer("scale_relu")
    assert "yours: fused" not in timings.timed
    assert words in str(timings)
    assert marks(timings) == {"failed": True}


def test_without_a_gpu_or_a_recording_there_is_no_figure(pretend_card):
    pretend_card.unavailable = "the driver is too old"
    timings = workbook.timings("scale_relu")
    assert timings.timed == timings.predicted == {}
    assert "the driver is too old" in str(timings)
    assert "No run of this ladder is recorded" in str(timings)
    assert "Not timed: the driver is too old" in str(workbook.timer(torch.relu, torch.relu, Random(3)))


def test_a_recording_survives_failing_rungs_and_is_shown_with_its_card(pretend_card, monkeypatch):
    def fall_back(x, factor):
        fusedlab.runtime.context.note_fallback("op", "no kernel")
        return SCALE_RELU.reference(x, factor)

    extra = [
        Rung("wrong", calling(lambda x, factor: x)),
        Rung("Hopper", calling(SCALE_RELU.reference), arch="sm_90a"),
        Rung("fallback", calling(fall_back), "final"),
    ]
    monkeypatch.setitem(vars(SCALE_RELU_LADDER), "rungs", [*extra, SCALE_RELU_LADDER.rungs[-1]])
    assert record_lessons.record([SCALE_RELU_LADDER], COURSE.recorded_times) == 1

    pretend_card.unavailable = "torch finds no GPU"
    timings = workbook.timings("scale_relu")
    assert timings.timed == dict.fromkeys(["fused", *PEERS], 123)
    for words in ("recorded on Pretend card (torch 0.1", "needs a Hopper card", "fell back", "wrong at full size"):
        assert words in str(timings)
    monkeypatch.setitem(SCALE_RELU_LADDER.case, "x", Random(3000))
    assert workbook.timings("scale_relu").timed == {}


def calibrate_pretend_card():
    shipped = cards.load(max(cards.SHIPPED.glob("*.json")))
    replace(shipped, name="Pretend", device="Pretend card").save(cards.own_folder() / "Pretend.json")
    (cards.own_folder() / "Damaged.json").write_text("{")


def test_with_a_gpu_the_prediction_stands_under_the_measurement_once_there_is_a_card(pretend_card):
    answers.submit(SCALE_RELU, SCALE_RELU.solution)
    before = workbook.time_answer("scale_relu")
    assert not before.predictions
    assert " calibrate`" in str(before)
    calibrate_pretend_card()
    after, label = workbook.time_answer("scale_relu"), "yours, predicted for the Pretend: fused"
    assert [row.label for row in after.all_rows] == ["fused", "yours: fused", label, *PEERS]
    assert (after.timed, list(after.predicted)) == (before.timed, [label])
    assert list(time_own_kernel().predicted) == ["yours, predicted for the Pretend"]


def test_without_a_gpu_the_learners_own_kernel_is_predicted_for_the_recorded_card(pretend_card, monkeypatch):
    calibrate_pretend_card()
    answers.submit(SCALE_RELU, SCALE_RELU.solution)
    record_lessons.record([SCALE_RELU_LADDER], COURSE.recorded_times)
    assert "predicted" not in COURSE.recorded_times.read_text()
    pretend_card.unavailable, label = "torch finds no GPU", "yours, predicted for the Pretend: fused"
    quick, profile = workbook.time_answer("scale_relu"), workbook.answer("scale_relu").profile()
    assert quick.timed == dict.fromkeys(["fused", *PEERS], 123)
    assert quick.predicted == workbook.timings("scale_relu").predicted == {label: profile.microseconds}
    assert profile.peers["PyTorch, two kernels, measured on Pretend card"] == 123
    assert marks(quick) == {"varies": True}
    assert [line.count("≈") for line in str(quick).splitlines() if line.startswith(("fused", "yours"))] == [0, 4]

    dawdling = "float sum = 0; for (int j = 0; j < 300; ++j) sum = sinf(sum + j); if (sum > 2) return;"
    assert answers.submit(SCALE_RELU, filled(SCALE_RELU, f"{INDEX} {dawdling} {STORE}")).passed
    slow = workbook.time_answer("scale_relu")
    assert slow.predicted[label] > 1.5 * quick.predicted[label]
    monkeypatch.setattr(predicted, "profile", None)  # the same source is not profiled again
    assert workbook.time_answer("scale_relu").predicted == slow.predicted


def test_a_prediction_for_another_card_than_the_recorded_one_says_so_and_gets_no_ratio(pretend_card):
    record_lessons.record([SCALE_RELU_LADDER], COURSE.recorded_times)
    pretend_card.unavailable = "torch finds no GPU"
    answers.submit(SCALE_RELU, SCALE_RELU.solution)
    lines = str(workbook.time_answer("scale_relu")).splitlines()
    assert ["×" in line for line in lines if line.startswith(("fused", "yours"))] == [True, False]
    assert "another card" in lines[-1]


def test_a_fault_in_the_sample_costs_only_the_predicted_row(pretend_card):
    record_lessons.record([SCALE_RELU_LADDER], COURSE.recorded_times)
    pretend_card.unavailable = "torch finds no GPU"
    assert answers.submit(SCALE_RELU, FAULTS_WHEN_LARGE).passed
    timings = workbook.time_answer("scale_relu")
    assert (list(timings.timed), timings.predicted) == (["fused", *PEERS], {})
    assert "fused: a fault at full size: out-of-bounds" in str(timings)
    assert marks(timings) == {"failed": True}


def test_without_a_gpu_a_users_own_launch_is_predicted_or_says_why_not(pretend_card):
    pretend_card.unavailable = "torch finds no GPU"
    timings = time_own_kernel()
    assert (timings.timed, len(timings.predicted)) == ({}, 1)
    refused = workbook.timer(lambda x: x.no_such_method(), torch.relu, Random(3))
    assert "no prediction: AttributeError" in str(refused)
    assert marks(refused) == {"varies": True}


def shrunk(value):
    if not isinstance(value, Random):
        return value
    shape = [size if size <= 12 else 16 for size in value.shape]
    return Random(*shape, mean=value.mean, std=value.std, then=value.then)


@pytest.mark.parametrize("ladder", COURSE.ladders, ids=lambda ladder: ladder.name)
def test_every_rung_of_a_ladder_runs_and_is_right_at_a_small_size(pretend_card, monkeypatch, ladder):
    small = {name: shrunk(value) for name, value in ladder.case.items()}
    if ladder.name == "gated_depthwise":  # its sizes depend on each other, so they cannot be shrunk one by one
        small = COURSE.exercise(ladder.name).cases[1]
    monkeypatch.setitem(vars(ladder), "case", small)
    pretend_card.capability = (9, 0)
    for rung in measure.rungs_of(COURSE, ladder):
        with fusedlab.simulate(max(rung.arch, "sm_80")):
            row = measure.shipped_rung(COURSE, ladder.name, rung.label)
        assert row.microseconds, row


def test_a_card_that_lacks_the_instruction_says_so(pretend_card, monkeypatch):
    pretend_card.capability = (7, 5)
    monkeypatch.setitem(vars(SCALE_RELU), "arch", "sm_80")
    answers.submit(SCALE_RELU, SCALE_RELU.solution)
    assert "needs compute capability 8.0, and this card has 7.5" in str(workbook.time_answer("scale_relu"))


def test_the_shipped_recording_is_of_todays_ladders():
    recording = Recording.load(RECORDED)
    assert {name: stored.sizes for name, stored in recording.ladders.items()} == {
        name: COURSE.ladder(name).sizes for name in recording.ladders
    }, "record again on a GPU"


@pytest.mark.parametrize("ladder", [each for each in COURSE.ladders if each.benchmark], ids=lambda ladder: ladder.name)
def test_a_ladder_borrows_only_from_a_benchmark_row_of_its_own_sizes(ladder):
    (workload,) = [each for each in WORKLOADS if each.id == ladder.benchmark]
    assert ladder.case["x"].shape == workload.shape
    assert {tuple(each.shape) for each in workload.make().parameters()} <= {
        value.shape for value in ladder.case.values() if isinstance(value, Random)
    }


def test_a_peer_with_no_record_takes_the_benchmarks_time_in_its_own_precision(pretend_card, monkeypatch):
    pretend_card.unavailable = "torch finds no GPU"
    run = Recording.load(RECORDED).run
    replace(run, lessons={}).save(COURSE.recorded_times)
    (row,) = [each.microseconds for each in run.rows if each.id == "L2"]
    timings = workbook.timings("linear", up_to=0)
    assert timings.timed == {"PyTorch, TF32": row["eager"], "torch.compile, TF32": row["torch.compile"]}
    assert "torch.compile, FP32: not recorded" in str(timings)
    assert "row L2 of the benchmark" in str(timings)


def test_a_ladder_stops_at_a_lesson_or_an_exercise(pretend_card, monkeypatch):
    monkeypatch.setattr(COURSE, "recorded_times", RECORDED)
    monkeypatch.setattr(predicted, "steps_row", lambda course, ladder, rung, card: results.PredictedRow("", "X"))
    pretend_card.unavailable = "torch finds no GPU"

    def labels(*arguments, **keywords):
        return [row.label for row in workbook.timings("conv1d", *arguments, **keywords).rows if row.role != "peer"]

    assert labels("conv1d_naive")[-1] == "naive"
    assert labels(2) == labels("02") == labels()[: len(labels(2))]
    assert "hoisted, taps outermost" in labels(2)
    assert "shared tile" not in labels(2)
    assert labels(2, library=True) == [*labels(2), "fusedlab.nn, FP32", "fusedlab.nn, TF32"]
    with pytest.raises(ValueError, match="relu is not on the ladder conv1d"):
        labels("relu")


def test_a_step_with_no_record_is_predicted_once_and_never_as_a_measurement(pretend_card, monkeypatch, tmp_path):
    monkeypatch.setattr(cache, "folder", lambda: tmp_path / "cache")
    pretend_card.unavailable = "torch finds no GPU"
    assert 'fused: not recorded: up_to="00" predicts it' in str(workbook.timings("scale_relu"))
    first = workbook.timings("scale_relu", up_to="scale_relu")
    assert (first.timed, list(first.predicted)) == ({}, ["fused, predicted for the H200"])
    assert [row.note for row in first.all_rows] == ["", "not recorded", "not recorded"]
    assert pictures.ladder(first).title.startswith("“fused” is predicted to take ≈")
    monkeypatch.setattr(predicted, "_profiled", None)
    assert workbook.timings("scale_relu", up_to="scale_relu").predicted == first.predicted
    monkeypatch.setitem(SCALE_RELU_LADDER.case, "x", Random(3000))
    assert workbook.timings("scale_relu", up_to="scale_relu").predicted == {}


@pytest.mark.parametrize("unavailable", [None, "torch finds no GPU"])
def test_a_handout_without_the_solution_shows_the_learners_answer_alone(pretend_card, monkeypatch, unavailable):
    pretend_card.unavailable = unavailable
    answers.submit(SCALE_RELU, SCALE_RELU.solution)
    monkeypatch.setitem(vars(SCALE_RELU), "withheld", True)
    yours, *others = workbook.time_answer("scale_relu").all_rows
    assert (yours.role, [row.label for row in others]) == ("yours", PEERS)
    assert yours.microseconds


def test_an_answer_also_stands_on_a_second_ladder_that_lists_it(pretend_card, monkeypatch):
    second = replace(SCALE_RELU_LADDER, name="second", case={"x": Random(9000), "factor": 2}, exercises=["scale_relu"])
    monkeypatch.setitem(vars(SCALE_RELU_LADDER), "other_sizes", [second])
    answers.submit(SCALE_RELU, filled(SCALE_RELU, f"{INDEX} if (i < 4096) {STORE}"))
    assert "yours: fused" in workbook.timings("scale_relu", up_to="scale_relu").timed
    assert "yours: fused: not timed, as it is wrong" in str(workbook.timings("second", up_to="scale_relu"))


def test_where_torch_compile_cannot_work_its_row_says_so_and_nothing_fails(pretend_card, monkeypatch):
    def without_triton(**case):
        raise RuntimeError("Cannot find a working triton installation.\nSet TORCH_LOGS for more.")

    monkeypatch.setattr(torch, "compile", lambda function, **options: without_triton)
    timings = workbook.timings("scale_relu")
    assert timings.rows[-1].note == "it does not work here: Cannot find a working triton installation."
    assert marks(timings) == {"varies": True}


def test_torch_compile_gets_longer_and_is_not_tried_again_once_it_has_run_out(pretend_card, monkeypatch):
    allowed = []

    def run_out(function, *arguments, limits):
        allowed.append(limits.seconds)
        raise WorkerError("it was stopped")

    monkeypatch.setattr(timer, "_worker", SimpleNamespace(call=run_out))
    *_, eager, compiled = measure.rungs_of(COURSE, SCALE_RELU_LADDER)
    rows = [timer.shipped_row(COURSE, SCALE_RELU_LADDER, rung) for rung in (eager, compiled, compiled)]
    assert [row.failed for row in rows] == [True, False, False]
    assert allowed == [30, 300]


def test_times_from_another_machine_stay_out_of_a_run(pretend_card, monkeypatch):
    before = COURSE.recorded_times.read_bytes()
    monkeypatch.setattr(machine, "describe", lambda: PRETEND_MACHINE | {"card": "Another card"})
    with pytest.raises(ValueError, match="another card"):
        record_lessons.record([SCALE_RELU_LADDER], COURSE.recorded_times)
    assert COURSE.recorded_times.read_bytes() == before


def test_each_recorded_step_is_published_with_its_prediction(pretend_card):
    calibrate_pretend_card()
    record_lessons.record([SCALE_RELU_LADDER], COURSE.recorded_times)
    step, *_, peer = update_ladders.times(Recording.load(COURSE.recorded_times), SCALE_RELU_LADDER)
    assert step[:2] == ("fused", 123) and 1 < step[2] < 10  # the fixture makes it so small that only its launch counts
    assert peer == ("torch.compile", 123, None)


def test_the_standings_leave_out_the_library_and_wgmma():
    recording, ladder = Recording.load(COURSE.recorded_times), COURSE.ladder("conv2d")
    times = {"WMMA": 400, "direct": 900, "wgmma and TMA": 50, "fusedlab.nn, WMMA": 60, "cuDNN, TF32": 100}
    rows = [results.Row(each.label, each.role, times.get(each.label)) for each in measure.rungs_of(COURSE, ladder)]
    recording.ladders["conv2d"] = RecordedLadder(ladder.sizes, rows)
    (standing,) = update_ladders.standings(recording)
    assert standing[1:] == ("WMMA", "cuDNN, TF32", 0.25)


def test_recording_needs_a_gpu(pretend_card, monkeypatch):
    pretend_card.unavailable = "torch finds no GPU"
    monkeypatch.setattr(sys, "argv", ["record_lessons.py", str(COURSE.recorded_times)])
    with pytest.raises(SystemExit, match="needs a GPU"):
        record_lessons.main()
    assert not Recording.load(COURSE.recorded_times).ladders


def time_own_kernel():
    pytest.importorskip("cloudpickle")
    kernel = fusedlab.Kernel(workbook.exercise("relu").solution, "relu")

    def launch(x):
        y = torch.empty_like(x)
        kernel[(len(x) + 255) // 256, 256](x, y, len(x))
        return y

    return workbook.timer(launch, lambda x: x.relu(), (Random(5000),))


def test_a_users_own_functions_reach_the_timer(pretend_card):
    assert list(time_own_kernel().timed) == ["yours", "PyTorch, FP32"]


@pytest.mark.gpu
def test_on_a_gpu_a_fault_at_full_size_costs_only_its_own_time():
    answers.submit(SCALE_RELU, FAULTS_WHEN_LARGE)
    assert "yours: fused: failed at full size" in str(workbook.time_answer("scale_relu"))
    answers.submit(SCALE_RELU, SCALE_RELU.solution)
    timings = workbook.time_answer("scale_relu")
    assert list(timings.timed) == ["fused", "yours: fused", *PEERS], timings
    assert list(time_own_kernel().timed) == ["yours", "PyTorch, FP32"]
