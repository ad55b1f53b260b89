"""The simulator's sectors and bank conflicts, beside ncu's."""

import contextlib
import csv
import json
import re
import sys
from collections import Counter
from concurrent.futures import Executor
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.agreement import tools
from benchmarks.agreement.subjects import subjects
from fusedlab import Kernel, KernelError, sim

SECONDS = 50
LIMIT_PERCENT = 5
METRICS = {
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    # These come from each instruction's addresses. The ideal leaves out that lanes may share a wide load in pairs.
    "passes": "memory_l1_wavefronts_shared",
    "ideal_passes": "memory_l1_wavefronts_shared_ideal",
    # The hardware's own counters may also count passes that lost the banks to other traffic, and leave out cp.async.
    "load_replays": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_ld.sum",
    "store_replays": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared_op_st.sum",
    # Where these differ from the simulator's, the assembler merged or dropped accesses that the PTX has.
    "shared_loads": "smsp__inst_executed_op_shared_ld.sum",
    "shared_stores": "smsp__inst_executed_op_shared_st.sum",
}
# Hopper's copy engine has a path of its own.
HOPPER_METRICS = {"copied_sectors": "l1tex__m_xbar2l1tex_read_sectors_mem_global_op_tma_ld.sum"}


def parse(raw_page: str) -> list[tuple[str, dict[str, int]]]:
    """Each launch's kernel and metrics, from ncu's raw page as CSV. A metric that it could not collect is left out."""
    launches = []
    for row in csv.DictReader(line for line in raw_page.splitlines() if line.startswith('"')):
        if row["ID"]:  # the row under the header has the units
            known = METRICS | HOPPER_METRICS
            values = {short: re.match(r"\d[\d,]*", row.get(metric) or "") for short, metric in known.items()}
            launches.append((row["Kernel Name"], {k: int(v[0].replace(",", "")) for k, v in values.items() if v}))
    return launches


def gap(ours: int, theirs: int) -> float:
    """In percent of ncu's count, or of ours where that is zero."""
    return 100 * (ours - theirs) / (theirs or ours or 1)


def _simulate(arch: str, name: str) -> tuple[list[str], sim.Counters] | str:
    subject = subjects(arch)[name]
    try:
        launches = subject.run("cpu")
    except KernelError as error:
        return str(error)
    for launch in launches:
        with contextlib.suppress(KernelError):  # an exercise may also launch a helper from another source
            Kernel(subject.source, launch.kernel).resources(arch)  # leaves the cubin in the cache, for ncu's run
    total = sum((launch.run.counters for launch in launches if launch.run), sim.Counters())
    return [_function(launch.kernel) for launch in launches], total


def _function(kernel: str) -> str:
    return kernel.partition("<")[0].rpartition("::")[2]


def _profile(functions: set[str], metrics: dict[str, str], folder: Path) -> dict[str, dict[str, int]]:
    """ncu's metrics for each subject, added up over its launches."""
    ncu, report = tools.find("ncu"), str(folder / "counters.ncu-rep")
    command = [ncu, "--clock-control", "none", "--cache-control", "none", "--metrics", ",".join(metrics.values())]
    command += ["--kernel-name", f"regex:^({'|'.join(sorted(functions))})$", "--force-overwrite", "--export", report]
    output = tools.run([*command, sys.executable, "-m", "benchmarks.agreement.subjects"], SECONDS)
    (folder / "ncu.log").write_text(output, encoding="utf-8")
    remarks = [line for line in output.splitlines() if line and not line.startswith(("==PROF==", "==WARN", "RAN "))]
    print(*(line[:200] for line in remarks[-8:]), sep="\n")
    for page in ("raw", "source"):  # the second has each SASS instruction's share, which explains a gap
        text = tools.run([ncu, "--import", report, "--csv", "--print-units", "base", "--page", page], 10)
        (folder / f"ncu-{page}.csv").write_text(text, encoding="utf-8")
    launches, measured = parse((folder / "ncu-raw.csv").read_text(encoding="utf-8")), {}
    for name, kernels in map(json.loads, re.findall(r"^RAN (.*)", output, re.MULTILINE)):
        wanted = [function for function in map(_function, kernels) if function in functions]
        own, launches = launches[: len(wanted)], launches[len(wanted) :]
        if len(own) < len(wanted) or any(f not in kernel for f, (kernel, _) in zip(wanted, own, strict=True)):
            break
        total: Counter[str] = Counter()
        for _, values in own:
            total.update(values)
        measured[name] = dict(total)
    return measured


def _pairs(ours: sim.Counters, theirs: dict[str, int]) -> dict[str, tuple[int, int]]:
    return {
        "load sectors": (ours.global_load_sectors, theirs["load_sectors"] + theirs.get("copied_sectors", 0)),
        "store sectors": (ours.global_store_sectors, theirs["store_sectors"]),
        "conflicts by address": (ours.bank_conflicts, theirs["passes"] - theirs["ideal_passes"]),
        "conflicts by counter": (ours.bank_conflicts, theirs["load_replays"] + theirs["store_replays"]),
    }


def compare(pool: Executor, arch: str, folder: Path) -> dict[str, Any]:
    version, names = tools.version("ncu"), list(subjects(arch))
    outcomes = dict(zip(names, pool.map(partial(_simulate, arch), names), strict=True))
    simulated = {name: outcome for name, outcome in outcomes.items() if not isinstance(outcome, str)}
    metrics = METRICS | HOPPER_METRICS if arch == "sm_90a" else METRICS
    measured = _profile({function for functions, _ in simulated.values() for function in functions}, metrics, folder)

    rows: list[list[object]] = []
    details: dict[str, Any] = {}
    beyond: list[str] = []
    for name, (_, ours) in simulated.items():
        theirs = measured.get(name, {})
        details[name] = {"simulator": asdict(ours), "ncu": theirs}
        if theirs.keys() >= METRICS.keys():
            pairs = _pairs(ours, theirs)
            # A pattern is a lone warp, which no other traffic disturbs, so there the hardware's counter is the judge.
            aside = "conflicts by address" if name.startswith("pattern") else "conflicts by counter"
            beyond += [f"{name}: {k}" for k, pair in pairs.items() if k != aside and abs(gap(*pair)) > LIMIT_PERCENT]
            cells = [f"{a}/{b} {gap(a, b):+.1f}%" if a != b else f"{a} =" for a, b in pairs.values()]
            requests = f"{ours.shared_loads + ours.shared_stores}/{theirs['shared_loads'] + theirs['shared_stores']}"
            rows.append([name, *cells, requests])
    header = ["load sectors", "store sectors", "conflicts by address", "conflicts by counter", "shared requests"]
    tools.print_table(["simulator/ncu", *header], rows)
    missing = [name for name in names if name not in {row[0] for row in rows}]
    print(f"ncu {version}: {len(rows)} compared; over {LIMIT_PERCENT}%: {beyond}; not compared: {missing}")
    failures = {name: outcome for name, outcome in outcomes.items() if isinstance(outcome, str)}
    agrees = not missing and not beyond
    return {"agrees": agrees, "version": version, "metrics": metrics, "subjects": details, "not simulated": failures}
