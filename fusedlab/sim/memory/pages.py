"""Memory for a tensor that is too large to hold: only the pages that a sample of the blocks touches exist."""

import numpy as np

from fusedlab.errors import KernelError
from fusedlab.sim.masks import Array

PAGE_SHIFT = 7  # one cache line, so an access keeps its sectors, lines and banks
PAGE = 1 << PAGE_SHIFT
MOST_BYTES = 2**25


class OutOfPages(KernelError):
    pass


class Pages:
    """A page is filled on first use from `content`, which repeats through the tensor from the offset `start` on."""

    def __init__(self, data: Array, content: Array, start: int) -> None:
        self._data = data.reshape(-1, PAGE)
        self._content = content
        self._start = start
        self._places: dict[int, int] = {}
        self._numbers = np.zeros(len(self._data), np.int64)  # of the page at each place

    def place(self, offsets: Array) -> Array:
        """Where some offsets in the tensor lie in the storage."""
        numbers = (offsets >> PAGE_SHIFT).ravel()
        is_edge = np.ones(len(numbers) + 1, np.bool_)  # of a run of lanes: neighbours mostly share a page
        np.not_equal(numbers[1:], numbers[:-1], out=is_edge[1:-1])
        (edges,) = is_edge.nonzero()
        starts = edges[:-1]
        used, table = len(self._places), self._places
        places = np.array([table.setdefault(number, len(table)) for number in numbers[starts].tolist()])
        if len(table) > used:
            if len(table) > len(self._data):
                raise OutOfPages(
                    "launch", f"one block touches over {MOST_BYTES:,} bytes of a tensor, too many to sample."
                )
            self._numbers[places] = numbers[starts]
            first = (self._numbers[used : len(table), None] << PAGE_SHIFT) - self._start
            self._data[used : len(table)] = self._content.take(
                first % len(self._content) + np.arange(PAGE), mode="wrap"
            )
        moves = places - numbers[starts] << PAGE_SHIFT
        return np.asarray(offsets + moves.repeat(edges[1:] - starts).reshape(offsets.shape))

    def offset(self, places: Array) -> Array:
        """The way back."""
        return np.asarray(self._numbers.take(places >> PAGE_SHIFT) << PAGE_SHIFT | places & PAGE - 1)
