"""Which lane of a warp holds which element of a WMMA tile."""

import numpy as np
from numpy.typing import NDArray

from fusedlab.sim import Run
from fusedlab.sim.trace import FragmentAccess
from fusedlab.workbook.pictures.drawing.canvas import Canvas, Point
from fusedlab.workbook.pictures.drawing.picture import Picture
from fusedlab.workbook.pictures.drawing.style import BLUE, MUTED, ORANGE, WIDTH, counted, listed, tint
from fusedlab.workbook.pictures.reading.runs import check_name, trace_of

_MATRICES = ("a", "b", "accumulator")
_LEFT = 22
_GAP = 44
_CELL = (21, 17.33)
_LIST_WIDTH = 180


def fragment(run: Run, matrix: str | None = None, *, lane: int = 5) -> Picture:
    """The lane that holds each element of "a", "b" or "accumulator", or of all three, with one lane picked out."""
    tiles = {access.matrix: access for access in reversed(trace_of(run).fragments)}
    if not tiles:
        raise ValueError("this run loaded and stored no WMMA fragment")
    if matrix is not None:
        check_name(matrix, [name for name in _MATRICES if name in tiles], "fragment")
    if lane not in range(32):
        raise ValueError(f"lane must be from 0 to 31, not {lane!r}")
    tiles = {name: tiles[name] for name in _MATRICES if name in tiles and matrix in (None, name)}
    held = {name: _held(tile, lane) for name, tile in tiles.items()}
    amounts = [f"{counted(len(places), 'element')} of {name}" for name, places in held.items()]
    amounts[1:] = [amount.replace(" elements", "") for amount in amounts[1:]]
    canvas = Canvas(
        f"Each lane holds {listed(amounts)}".replace("accumulator", "the accumulator"),
        "A cell shows the lane whose registers hold that element. CUDA does not promise this layout, "
        "so a kernel must not depend on it.",
    )
    owners = {name: _owners(tile) for name, tile in tiles.items()}
    corners = _as_a_product(tiles, canvas.top + 28)
    for name, corner in corners.items():
        _draw_tile(canvas, corner, name, owners[name], lane)
    right = max(corners[name][0] + tile.shape[1] * _CELL[0] for name, tile in tiles.items())
    if right + _LIST_WIDTH <= WIDTH:
        _list_elements(canvas, (right + 30, canvas.top), held, lane)
    canvas.legend([(ORANGE, f"lane {lane}"), (_shade(0), "the other lanes, shaded in groups of four")])
    return canvas.picture("the lanes of a WMMA tile", owners=owners)


def _held(tile: FragmentAccess, lane: int) -> list[tuple[int, int]]:
    """In the order of `fragment.x`. A fragment of halves may hold each element twice."""
    return list(dict.fromkeys(zip(tile.rows[lane].tolist(), tile.columns[lane].tolist(), strict=True)))


def _owners(tile: FragmentAccess) -> NDArray[np.int64]:
    owners = np.full(tile.shape, -1, np.int64)
    owners[tile.rows, tile.columns] = np.arange(32)[:, None]
    return owners


def _as_a_product(tiles: dict[str, FragmentAccess], top: float) -> dict[str, Point]:
    """a's rows and b's columns line up with the accumulator's."""
    right = _LEFT + (tiles["a"].shape[1] * _CELL[0] + _GAP if "a" in tiles else 0)
    lower = top + (tiles["b"].shape[0] * _CELL[1] + _GAP if "b" in tiles else 0)
    corners = {"a": (_LEFT, lower), "b": (right, top), "accumulator": (right, lower)}
    return {name: corners[name] for name in tiles}


def _shade(lane: int) -> str:
    return tint(BLUE, 0.1 if lane // 4 % 2 else 0.24)


def _draw_tile(canvas: Canvas, corner: Point, name: str, owners: NDArray[np.int64], lane: int) -> None:
    (left, top), (width, height), (rows, columns) = corner, _CELL, owners.shape
    width = min(width, 360 / columns)
    canvas.text(left, top - 26, f"{name}, {rows} × {columns}", face="bold")
    for column in range(0, columns, 4):
        canvas.text(left + (column + 0.5) * width, top - 9, str(column), size=9, colour=MUTED, align="centre")
    for row in range(0, rows, 4):
        canvas.text(left - 6, top + (row + 0.5) * height, str(row), size=9, colour=MUTED, align="right")
    for (row, column), owner in np.ndenumerate(owners):
        x, y = left + column * width, top + row * height
        canvas.box(x, y, width - 1.3, height - 1.3, ORANGE if owner == lane else _shade(int(owner)))
        canvas.text(x + width / 2 - 0.6, y + height / 2 - 0.6, str(owner), size=min(9.5, 0.66 * width), align="centre")


def _list_elements(canvas: Canvas, corner: Point, held: dict[str, list[tuple[int, int]]], lane: int) -> None:
    x, y = corner
    canvas.text(x, y + 2, f"lane {lane} holds", face="bold")
    for name, places in held.items():
        y += 26
        canvas.text(x, y, name, colour=MUTED)
        for position, (row, column) in enumerate(places):
            y += 15
            canvas.text(x, y, f"x[{position}]: row {row}, column {column}", size=10, face="mono")
