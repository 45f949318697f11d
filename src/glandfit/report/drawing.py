"""Panels of lines, dots and text, put together as a PNG file."""

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from glandfit.geometry import Array

INK, GREY = "#222222", "#999999"
_FINE = 2
"""Everything is drawn this many times larger, and shrunk at the end."""
_FONT = cv2.FONT_HERSHEY_SIMPLEX


class Panel:
    """A white picture with coordinates of its own.

    Args:
        size: Its width and height in pixels.
        x: The values at the left and right of its drawing area.
        y: Those at the bottom and top.
        margins: Pixels to the left of that area, below it, to its right and above it.
    """

    def __init__(
        self,
        size: tuple[int, int],
        x: Sequence[float] = (0, 1),
        y: Sequence[float] = (0, 1),
        margins: tuple[int, int, int, int] = (0, 0, 0, 0),
    ) -> None:
        self.picture = np.full((_FINE * size[1], _FINE * size[0], 3), 255, np.uint8)
        self.x, self.y = x, y
        left, below, right, above = margins
        self._corner = np.array([left, size[1] - below])
        spans = np.array([size[0] - right, above]) - self._corner
        self._scale = spans / (x[1] - x[0], y[1] - y[0])

    def line(
        self, points: ArrayLike, colour: str = INK, *, closed: bool = False, thin: bool = False
    ) -> None:
        """Through (n, 2) points."""
        width = 1 if thin else _FINE + 1
        cv2.polylines(
            self.picture, [self._pixels(points)], closed, _bgr(colour), width, cv2.LINE_AA
        )

    def fill(self, points: ArrayLike, colour: str, light: float = 1.0) -> None:
        """A convex polygon, darkened to a share of its colour."""
        shade = [light * each for each in _bgr(colour)]
        cv2.fillConvexPoly(self.picture, self._pixels(points), shade)

    def dots(self, points: ArrayLike, colour: str = INK, radius: int = 3) -> None:
        """At (n, 2) points."""
        for centre in self._pixels(points).tolist():
            cv2.circle(self.picture, centre, _FINE * radius, _bgr(colour), -1, cv2.LINE_AA)

    def text(
        self,
        words: str,
        at: ArrayLike,
        shift: tuple[int, int] = (0, 0),
        align: float = 0.5,
        colour: str = INK,
    ) -> None:
        """Shifted by pixels right and down. `align` is 0 for its left end, and 1 for its right."""
        (width, height), _ = cv2.getTextSize(words, _FONT, 0.45 * _FINE, _FINE)
        place = self._pixels(at)[0] + _FINE * np.array(shift) + (-align * width, height / 2)
        corner = place.astype(int).tolist()
        cv2.putText(
            self.picture, words, corner, _FONT, 0.45 * _FINE, _bgr(colour), _FINE, cv2.LINE_AA
        )

    def greys(self, levels: Array) -> None:
        """Cover the panel with a 2D array of values from 0 to 1, in which NaN is white."""
        side = max(levels.shape)
        spare = [((side - each) // 2, (side - each + 1) // 2) for each in levels.shape]
        square = np.pad(np.nan_to_num(levels, nan=1).clip(0, 1), spare, constant_values=1)
        shown = cv2.resize((255 * square).astype(np.uint8), self.picture.shape[1::-1])
        self.picture[:] = shown[..., None]

    def axes(
        self, x_label: str, y_label: str, x_ticks: dict[float, str], y_ticks: dict[float, str]
    ) -> None:
        """A frame round the drawing area, with rules and labels at some values."""
        (left, right), (bottom, top) = self.x, self.y
        for value, words in y_ticks.items():
            self.line([(left, value), (right, value)], "#dddddd", thin=True)
            self.text(words, (left, value), (-5, 0), 1)
        for value, words in x_ticks.items():
            self.text(words, (value, bottom), (0, 12))
        self.line([(left, top), (left, bottom), (right, bottom)], thin=True)
        self.text(x_label, ((left + right) / 2, bottom), (0, 32))
        self.text(y_label, (left, top), (-25, -16), 0)

    def _pixels(self, points: ArrayLike) -> Array:
        values = np.reshape(points, (-1, 2)) - (self.x[0], self.y[0])
        return np.rint(_FINE * (self._corner + values * self._scale)).astype(np.int32)


def caption(words: str, size: tuple[int, int]) -> Panel:
    """A panel that holds only a line of text."""
    panel = Panel(size)
    panel.text(words, (0.5, 0.5))
    return panel


def png(rows: Sequence[Sequence[Panel]]) -> bytes:
    """Rows of panels as one picture. The rows must be equally wide."""
    picture = np.vstack([np.hstack([panel.picture for panel in row]) for row in rows])
    small = cv2.resize(picture, None, fx=1 / _FINE, fy=1 / _FINE, interpolation=cv2.INTER_AREA)
    return bytes(cv2.imencode(".png", small)[1])


def _bgr(colour: str) -> list[int]:
    return list(bytes.fromhex(colour[1:])[::-1])
