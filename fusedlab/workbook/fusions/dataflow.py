"""`dataflow`: the bytes that pass between a model's ops, and the fusions that would save most of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from fusedlab.workbook import output
from fusedlab.workbook.fusions import drawing, groups
from fusedlab.workbook.fusions.ops import Op, ops_of
from fusedlab.workbook.pictures import Picture
from fusedlab.workbook.pictures.drawing.style import counted, in_bytes

_MOST_LISTED = 10
_MOST_NAMED = 8  # ops in a row of the table


@dataclass(frozen=True)
class Fusion:
    """One kernel that could be written, and every place in the model that it would serve."""

    ops: tuple[str, ...]
    places: tuple[int, ...]  # the number of each one's first op
    saved_bytes: int  # in all of them


class Dataflow:
    def __init__(self, ops: Sequence[Op]) -> None:
        self._ops, self._groups = ops, groups.grouped(ops)
        self.ops = [op.name for op in ops]
        self.bytes = sum(op.bytes for op in ops)
        alike: dict[tuple[str, ...], list[list[Op]]] = {}
        for group in self._groups:
            alike.setdefault(tuple(op.name for op in group), []).append(group)
        found = (
            Fusion(names, tuple(group[0].index for group in each), sum(map(groups.saved_by, each)))
            for names, each in alike.items()
        )
        self.fusions = sorted(found, key=lambda fusion: -fusion.saved_bytes)

    def picture(self, first: int = 0, count: int = drawing.MOST_OPS) -> Picture:
        """`count` ops, from the one with the number `first`."""
        if not 0 <= first < len(self.ops) or not 1 <= count <= drawing.MOST_OPS:
            raise ValueError(f"first must be from 0 to {len(self.ops) - 1}, and count from 1 to {drawing.MOST_OPS}")
        return drawing.draw(self._ops[first : first + count], self._groups, len(self.ops))

    def __repr__(self) -> str:
        return self._shown().text

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> output.Bundle:
        return self._shown()._repr_mimebundle_()

    def _shown(self) -> output.Output:
        moved = f"In {counted(len(self.ops), 'op')}, at least {in_bytes(self.bytes)} are read or written."
        if not self.fusions:
            return output.note(f"{moved} No two of them could share a kernel.")
        rows = {
            f"{rank}. {' → '.join(fusion.ops[:_MOST_NAMED])}{' → …' * (len(fusion.ops) > _MOST_NAMED)}": {
                "places": len(fusion.places),
                "first at op": fusion.places[0],
                "saves": in_bytes(fusion.saved_bytes),
                "of all bytes": f"{fusion.saved_bytes / (self.bytes or 1):.0%}",
            }
            for rank, fusion in enumerate(self.fusions[:_MOST_LISTED], 1)
        }
        left = self.bytes - sum(fusion.saved_bytes for fusion in self.fusions)
        return output.table(rows, f"{moved} With {counted(len(self.fusions), 'fused kernel')}, {in_bytes(left)}.")


def dataflow(model: Callable[..., Any], /, *inputs: Any, **keywords: Any) -> Dataflow:
    """Runs `model(*inputs, **keywords)` with no gradient, and leaves it as it was."""
    if not (ops := ops_of(model, inputs, keywords)):
        raise ValueError("the model ran no op of PyTorch's that moves bytes")
    return Dataflow(ops)
