import math
import runpy
from dataclasses import replace
from pathlib import Path

import pytest
import torch

from fusedlab.bench import report, results
from fusedlab.bench.plain import relative_error
from fusedlab.bench.workloads import NETWORKS, WORKLOADS

FORMAT_1 = Path(__file__).with_name("format_1.json")
RECORDED_NETWORKS = Path(__file__).parents[2] / "benchmarks" / "networks.json"


@pytest.fixture
def row():
    return results.load(FORMAT_1).rows[0]


def verdict(row):
    return report.speed([row])[1][-1]


def test_format_1_opens_whole(tmp_path, row):
    run = results.load(FORMAT_1)
    run.save(tmp_path / "again.json")
    assert results.load(tmp_path / "again.json") == run
    assert report.details([row])[1] == ["example", "50%", "20", "30", "3.0e-04", "3.0e-04", "2", "0.50"]


def test_format_2_opens_whole(tmp_path):
    run = results.load(sample := FORMAT_1.with_name("format_2.json"))
    run.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text(encoding="utf-8") == sample.read_text(encoding="utf-8")
    assert report.shares(run.rows)[1][-2:] == ["1.23×", "71%"]
    assert report.asides(run.rows)[1] == ["M2", "bfloat16", "11,478", "11,301", "1.02×"]


def test_a_win_and_a_loss_are_against_the_faster_peer(row):
    assert verdict(row) == "3.00×"
    assert verdict(replace(row, microseconds=row.microseconds | {"eager": 50})) == "0.50×"


@pytest.mark.parametrize("error", [7e-4, math.inf, math.nan])
def test_a_wrong_result_counts_for_nothing(row, error):
    wrong = replace(row, errors=row.errors | {"fusedlab": error})
    assert verdict(wrong) == "3.00× (void: over twice the peer's error)"


@pytest.mark.parametrize("change", [{"fallbacks": ["conv2d: autocast is on"]}, {"kernels": []}])
def test_a_fallback_counts_for_nothing(row, change):
    assert verdict(replace(row, **change)) == "3.00× (void: fell back to PyTorch)"


def test_nan_is_an_infinite_error():
    assert relative_error(torch.tensor([1, math.nan]), torch.ones(2).double()) == math.inf


@pytest.mark.parametrize(
    ("text", "words"),
    [("", "Expecting value"), ("[]", "indices"), ('{"format": 3}', "its format is 3"), ('{"format": 1}', "is missing")],
)
def test_another_file_is_refused(text, words, tmp_path):
    (tmp_path / "other.json").write_text(text)
    with pytest.raises(ValueError, match=words):
        results.load(tmp_path / "other.json")


@pytest.mark.parametrize(("path", "workloads"), [(results.RECORDED, WORKLOADS), (RECORDED_NETWORKS, NETWORKS)])
def test_the_recorded_run_is_of_todays_workloads(path, workloads):
    recorded = [(row.id, row.work, row.target, row.floor) for row in results.load(path).rows]
    assert recorded == [(each.id, each.work, each.target, each.floor) for each in workloads]


@pytest.mark.parametrize("peers_error", [1e-4, 0.49, 0.5, 3.0, math.inf])
def test_zeros_for_results_never_count(peers_error):
    """A network can swell its peers' rounding until twice that excuses anything."""
    row = results.load().rows[0]
    assert replace(row, errors=dict.fromkeys(row.errors, peers_error) | {results.OURS: 1.0}).objection


@pytest.mark.parametrize("path", [results.RECORDED, RECORDED_NETWORKS])
def test_every_recorded_row_counts(path):
    assert [row.id for row in results.load(path).rows if row.objection] == []


def test_the_docs_show_the_recorded_run():
    script = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "update_figures.py"))
    for path in script["PAGES"]:
        page = path.read_text(encoding="utf-8")
        assert results.load().provenance in page
        assert script["updated"](page) == page, "run scripts/update_figures.py"


def test_the_summary_leaves_void_rows_out_of_the_mean_and_lists_them(row):
    slow = replace(row, id="slow", microseconds=row.microseconds | {"fusedlab": 900})
    void = replace(row, id="void", fallbacks=["conv2d: autocast is on"])
    mean, *listed = report.summary([row, slow, void]).splitlines()
    assert mean == "Geometric mean over 2 of 3 rows: 1.00×"
    assert [line.partition(": invented")[0] for line in listed] == [
        "slow is 0.33×",
        "void is 3.00× (void: fell back to PyTorch)",
    ]
