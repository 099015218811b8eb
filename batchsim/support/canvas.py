"""An RGB picture, and the few smooth-edged shapes that the scenes are made of."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

Colour = tuple[int, int, int]
Point = tuple[float, float]

WIDTH, HEIGHT = 384, 256  # Video codecs want multiples of 16.
PAPER, FAINT, GREY, INK = (250, 250, 247), (226, 229, 226), (150, 156, 160), (42, 48, 56)
BLUE, ORANGE, GREEN, RED = (0, 114, 178), (230, 159, 0), (0, 158, 115), (213, 94, 0)

# Three by five dots for each character; an octal digit is one row.
_GLYPHS = {
    **dict(zip("01234", (0o75557, 0o26227, 0o71747, 0o71717, 0o55711), strict=True)),
    **dict(zip("56789", (0o74717, 0o74757, 0o71111, 0o75757, 0o75717), strict=True)),
    **dict(zip(".-+AB", (0o00002, 0o00700, 0o02720, 0o25755, 0o65656), strict=True)),
    **dict(zip("ENRV", (0o74647, 0o65555, 0o65655, 0o55552), strict=True)),
}
_DOT = 3


class Canvas:
    """Places are in the scene's own units, with y upwards; widths and radii are in pixels.

    A shape that is not finite is left out.
    """

    def __init__(self, centre: Point = (WIDTH / 2, HEIGHT / 2), scale: float = 1.0) -> None:
        """`centre` is shown in the middle, and a unit is `scale` pixels long."""
        self.pixels = np.empty((HEIGHT, WIDTH, 3), np.uint8)
        self.pixels[0] = PAPER
        self.pixels[1:] = self.pixels[0]
        self._centre, self._scale = centre, scale

    def line(self, start: Point, end: Point, width: float, colour: Colour) -> None:
        """A straight line with round ends."""
        (x0, y0), (x1, y1) = self._pixel(*start), self._pixel(*end)
        radius = width / 2

        def distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            dx, dy = x1 - x0, y1 - y0
            along = np.clip(((x - x0) * dx + (y - y0) * dy) / (dx * dx + dy * dy or 1), 0, 1)
            return np.hypot(x - x0 - along * dx, y - y0 - along * dy) - radius

        self._paint([x0, x1], [y0, y1], radius, distance, colour)

    def disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self.line(centre, centre, 2 * radius, colour)

    def box(self, corner: Point, opposite: Point, colour: Colour) -> None:
        (x0, y0), (x1, y1) = self._pixel(*corner), self._pixel(*opposite)

        def distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            across = abs(x - (x0 + x1) / 2) - abs(x1 - x0) / 2
            return np.maximum(across, abs(y - (y0 + y1) / 2) - abs(y1 - y0) / 2)

        self._paint([x0, x1], [y0, y1], 0, distance, colour)

    def graph(self, xs: ArrayLike, ys: ArrayLike, colour: Colour, filled: bool = False) -> None:
        """A line through points of rising x, or with `filled` all that lies below it."""
        columns, rows = self._pixel(np.asarray(xs), np.asarray(ys))

        def distance(x: np.ndarray, y: np.ndarray) -> np.ndarray:
            left, right = (np.interp(x + side, columns, rows) for side in (-0.5, 0.5))
            if filled:
                return (left + right) / 2 - y
            return abs(y - (left + right) / 2) - abs(left - right) / 2 - 0.75

        self._paint(columns, np.append(rows, HEIGHT) if filled else rows, 0, distance, colour)

    def text(self, corner: Point, words: str, colour: Colour) -> None:
        """From its lower left `corner`. A character without a glyph is a space."""
        x, y = corner
        dot = _DOT / self._scale
        for place, character in enumerate(words):
            for bit in np.flatnonzero(_GLYPHS.get(character, 0) >> np.arange(15) & 1):
                column, row = self._pixel(x + (4 * place + 2 - bit % 3) * dot, y + bit // 3 * dot)
                self.pixels[int(row) - _DOT : int(row), int(column) : int(column) + _DOT] = colour

    def _pixel(self, x: ArrayLike, y: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        with np.errstate(all="ignore"):
            column = WIDTH / 2 + np.subtract(x, self._centre[0]) * self._scale
            return column, HEIGHT / 2 - np.subtract(y, self._centre[1]) * self._scale

    def _paint(
        self,
        columns: ArrayLike,
        rows: ArrayLike,
        margin: float,
        distance: Callable[[np.ndarray, np.ndarray], np.ndarray],
        colour: Colour,
    ) -> None:
        """Blend `colour` into the pixels around these, by their distance outside the shape."""
        if not (np.abs(columns).max() < 1e9 and np.abs(rows).max() < 1e9):
            return
        left, right = _reach(columns, margin, WIDTH)
        top, bottom = _reach(rows, margin, HEIGHT)
        outside = distance(np.arange(left, right) + 0.5, np.arange(top, bottom)[:, None] + 0.5)
        patch, touched = self.pixels[top:bottom, left:right], outside < 0.5
        cover = np.minimum(0.5 - outside[touched], 1)[:, None]
        patch[touched] = patch[touched] * (1 - cover) + np.multiply(colour, cover) + 0.5


def _reach(places: ArrayLike, margin: float, size: int) -> tuple[int, int]:
    low, high = np.min(places) - margin - 1, np.max(places) + margin + 2
    return int(np.clip(low, 0, size)), int(np.clip(high, 0, size))
