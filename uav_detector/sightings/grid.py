"""A spatial hash grid for nearest-neighbour queries."""

import heapq
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import product
from operator import itemgetter
from typing import Generic, TypeVar

T = TypeVar("T", bound=Hashable)


class Grid(Generic[T]):
    def __init__(self, max_distance: float, ring_count: int = 4) -> None:
        """`ring_count` cells span `max_distance`. More suit a search that ends early."""
        self._metres, self._ring_count = max_distance / ring_count, ring_count
        self._rings = [
            [step for step in product(range(-ring, ring + 1), repeat=2) if ring in map(abs, step)]
            for ring in range(ring_count + 1)
        ]
        self._cells: dict[tuple[int, int], dict[T, complex]] = defaultdict(dict)
        self._item_cells: dict[T, tuple[int, int]] = {}

    def put(self, item: T, x: float, y: float) -> None:
        self.remove(item)
        self._item_cells[item] = cell = (int(x // self._metres), int(y // self._metres))
        self._cells[cell][item] = complex(x, y)

    def remove(self, item: T) -> None:
        if item in self._item_cells:
            del self._cells[self._item_cells.pop(item)][item]

    def find_near(self, x: float, y: float) -> Iterator[T]:
        """Yield every item within `max_distance`, and some beyond it, nearest first."""
        side, position = self._metres, complex(x, y)
        column, row = int(x // side), int(y // side)
        cells: list[tuple[float, int, int]] = []  # a heap, by distance
        items: list[tuple[float, T]] = []  # of the cells read so far, farthest first
        for ring, steps in enumerate(self._rings):
            for column_step, row_step in steps:
                if self._cells.get(cell := (column + column_step, row + row_step)):
                    gap_x, gap_y = _measure_gap(x, cell[0], side), _measure_gap(y, cell[1], side)
                    heapq.heappush(cells, (math.hypot(gap_x, gap_y), *cell))
            # No cell of a later ring is nearer than this.
            ring_distance = ring * side if ring < self._ring_count else math.inf
            while True:
                cell_distance = cells[0][0] if cells else math.inf
                while items and items[-1][0] <= min(cell_distance, ring_distance):
                    yield items.pop()[1]
                if cell_distance >= ring_distance:
                    break
                positions = self._cells[heapq.heappop(cells)[1:]]
                items[:0] = [(abs(p - position), item) for item, p in reversed(positions.items())]
                items.sort(key=itemgetter(0), reverse=True)


def _measure_gap(coordinate: float, cell_index: int, side: float) -> float:
    """The distance along one axis from a point to a cell; 0 inside it."""
    return max(cell_index * side - coordinate, coordinate - (cell_index + 1) * side, 0)
