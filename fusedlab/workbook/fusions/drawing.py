"""A model's ops from top to bottom, with the tensors between them and the kernels that they could share."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from fusedlab.workbook.fusions.groups import saved_by
from fusedlab.workbook.fusions.ops import Op
from fusedlab.workbook.pictures import Diagram, Picture
from fusedlab.workbook.pictures.drawing.canvas import fitted
from fusedlab.workbook.pictures.drawing.style import counted, in_bytes

MOST_OPS = 24

_LEFT, _WIDTH, _HEIGHT, _PITCH = 100, 290, 24, 46
_BARS, _LONGEST_BAR, _NOTES = 410, 130, 625
_LANES = 8  # for the links that skip ops


def draw(ops: Sequence[Op], groups: Sequence[Sequence[Op]], total: int) -> Picture:
    group_of = {op: number for number, group in enumerate(groups) for op in group}
    shown = sorted({group_of[op] for op in ops if op in group_of})
    letters = {number: chr(ord("A") + place) for place, number in enumerate(shown)}
    which = counted(total, "op") if len(ops) == total else f"Ops {ops[0].index} to {ops[-1].index}, of {total:,}"
    alt = "; ".join(f"{op.name} moves {in_bytes(op.bytes)}" for op in ops)
    page = Diagram(f"{which}: {in_bytes(sum(op.bytes for op in ops))} to and from memory", alt)

    boxes, most, noted = {}, max(op.bytes for op in ops) or 1, set()
    page.text(_BARS, 0, "read and written", "grey")
    page.text(_NOTES, 0, "could be one kernel", "grey")
    for row, op in enumerate(ops):
        y = 16 + row * _PITCH
        label = fitted(f"{op.index}  {op.name}{f'  ({op.module})' * bool(op.module)}", _WIDTH - 12, 11, "sans")
        boxes[op] = page.box(_LEFT, y, _WIDTH, _HEIGHT, label, "white" if op.kind == "element-wise" else "blue")
        bar = page.box(_BARS, y + 5, max(1, _LONGEST_BAR * op.bytes / most), _HEIGHT - 10)
        page.text(bar.right[0] + 6, bar.right[1], in_bytes(op.bytes), size=10)
        if (number := group_of.get(op)) is not None:
            page.box(_NOTES, y, 22, _HEIGHT, letters[number], "orange")
            if number not in noted:
                page.text(_NOTES + 28, y + _HEIGHT / 2, f"saves {in_bytes(saved_by(groups[number]))}", bold=True)
                noted.add(number)

    links = {(read.value.writer, op): read.bytes for op in ops for read in op.reads if read.value.writer}
    lanes = itertools.cycle(range(_LANES))
    for (writer, reader), count in links.items():
        if writer not in boxes:
            continue
        colour = "orange" if group_of.get(writer, -1) == group_of.get(reader) else "grey"
        start, end = boxes[writer], boxes[reader]
        if reader.index == writer.index + 1:
            page.arrow(start.bottom, end.top, colour=colour, width=2)
            page.text(start.bottom[0] + 10, (start.bottom[1] + end.top[1]) / 2, in_bytes(count), size=10)
        else:
            x, (_, top), (_, bottom) = _LEFT - 18 - 10 * next(lanes), start.at(0, 0.7), end.at(0, 0.3)
            page.arrow((_LEFT, top), (x, top), (x, bottom), (_LEFT, bottom), colour=colour)
    page.legend(white="element-wise", blue="any other op", orange="a link that could stay in registers")
    page.caption("Arrows are tensors that one op writes and another reads. The model's inputs and weights have none.")
    return replace(page.picture(), subject="the bytes between a model's ops")
