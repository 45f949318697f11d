"""One structure that can be edited: its first mask, and the mask that some steps make of it."""

from __future__ import annotations

import json
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

from glandfit.correction import Corrector, fill
from glandfit.editor.steps import Shaping
from glandfit.geometry import Array, Surface, Volume
from glandfit.geometry.smoothing import smooth_surface
from glandfit.report.packing import packed_mask

_REMEMBERED = 3


@dataclass(frozen=True, eq=False)
class Shape:
    """A mask on an axial grid, and what is made from it for the page, each only once."""

    mask: Volume

    @cached_property
    def box(self) -> Volume | None:
        """The box of its voxels, which is far quicker to work on; None if there are none."""
        return self.mask.cropped() if self.mask.array.any() else None

    @cached_property
    def middle(self) -> Array:
        """Its centre of mass, or else the grid's centre."""
        return self.mask.grid.centre if self.box is None else self.box.centroid

    @cached_property
    def packed(self) -> dict[str, object]:
        """As the viewer takes it."""
        return packed_mask(self.box or self.mask, self.mask.grid)

    @cached_property
    def surface(self) -> Surface:
        """Its smooth mesh. It must have voxels."""
        return smooth_surface(self.mask)

    @property
    def volume_ml(self) -> float:
        """Of its voxels."""
        return 0.0 if self.box is None else float(self.box.volume_ml)


class Shaper:
    """Corrects a first mask by its steps, or fills it in from them if it is empty.

    Args:
        first: On an axial grid.
        probability: Gives the map that it was cut from, if there is one.
    """

    def __init__(
        self, first: Volume, probability: Callable[[], Volume | None] = lambda: None
    ) -> None:
        self.first, self._probability, self._lock = Shape(first), probability, threading.RLock()
        self._corrector: Corrector | None = None
        self._made: dict[str, Shape] = {}

    def prepare(self) -> Corrector | None:
        """Do once what the first step would wait for. An empty first mask has no corrector."""
        with self._lock:
            if self._corrector is None and self.first.box is not None:
                self._corrector = Corrector(self.first.mask, self._probability())
            return self._corrector

    def shape(self, shaping: Shaping) -> Shape:
        """What these steps make of it."""
        if not shaping.edits:
            return self.first
        key, edits = json.dumps(shaping.steps), list(shaping.edits.values())
        with self._lock:
            if (shape := self._made.pop(key, None)) is None:
                corrector = self.prepare()
                shape = Shape(corrector.apply(edits) if corrector else fill(edits, shaping.grid))
            self._made = dict([*self._made.items(), (key, shape)][-_REMEMBERED:])
        return shape
