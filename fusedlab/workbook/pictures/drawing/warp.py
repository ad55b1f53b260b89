"""A warp's 32 lanes as a row of boxes, for the pictures of one request."""

from collections.abc import Collection

from fusedlab.workbook.pictures.drawing.canvas import Canvas, Point
from fusedlab.workbook.pictures.drawing.style import BLUE, IDLE, INK, MUTED, WIDTH, tint

LEFT = 56
PITCH = (WIDTH - LEFT) / 32
_HEIGHT = 18


def draw_lanes(canvas: Canvas, top: float, active: Collection[int]) -> list[Point]:
    """Returns the middle of each lane's lower edge."""
    canvas.text(0, top + _HEIGHT / 2, "lane", colour=MUTED)
    for lane in range(32):
        x = LEFT + lane * PITCH
        canvas.box(x + 1, top, PITCH - 2, _HEIGHT, tint(BLUE, 0.25) if lane in active else IDLE)
        colour = INK if lane in active else tint(MUTED, 0.6)
        canvas.text(x + PITCH / 2, top + _HEIGHT / 2, str(lane), size=10, colour=colour, align="centre")
    return [(LEFT + (lane + 0.5) * PITCH, top + _HEIGHT) for lane in range(32)]
