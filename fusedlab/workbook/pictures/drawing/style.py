"""The colours and the wording that all pictures share.

The hues are Okabe and Ito's, which stay apart under the common kinds of colour blindness. Blue is always useful work,
orange is waste or the thing to look at, and grey is idle.
"""

from collections.abc import Iterable

PAPER = "#ffffff"
INK = "#1f2328"
MUTED = "#636c76"
RULE = "#c3c9d0"
IDLE = "#e9ecef"

BLUE = "#0072b2"
ORANGE = "#e69f00"
GREEN = "#009e73"
RED = "#d55e00"
PURPLE = "#cc79a7"
SKY = "#56b4e9"
SERIES = (BLUE, ORANGE, GREEN, RED, PURPLE, SKY, MUTED)
ROLES = {
    "step": (SKY, "the lessons' steps"),
    "yours": (ORANGE, "yours"),
    "final": (BLUE, "fusedlab.nn"),
    "peer": ("#9aa3ad", "PyTorch"),
}

WIDTH = 760  # of a picture's body, in the pixels of a page
MARGIN = 18
DENSITY = 1.5  # stored pixels to each of those


def tint(colour: str, strength: float) -> str:
    """From white at 0 to the colour itself at 1."""
    return "#" + bytes(round(255 + (part - 255) * strength) for part in bytes.fromhex(colour[1:])).hex()


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def listed(words: Iterable[str]) -> str:
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last


def element(name: str, index: Iterable[object]) -> str:
    place = ", ".join(map(str, index))
    return f"{name}[{place}]" if place else name


def figure(value: float) -> str:
    """Three significant digits, or the whole number where that is longer."""
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def in_bytes(count: float) -> str:
    power = min(4, (len(str(round(count))) - 1) // 3)
    return f"{figure(count / 1000**power)} {('bytes', 'kB', 'MB', 'GB', 'TB')[power]}"
