"""The last finished round of a bootstrap, from which an interrupted one goes on."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from glandfit.errors import InputError
from glandfit.io.archive import encode_archive, read_archive
from glandfit.io.output import save_file
from glandfit.medial import ShapeModel
from glandfit.medial.targets import MaskTarget
from glandfit.version import __version__


@dataclass(frozen=True)
class Checkpoint:
    """Where a bootstrap keeps its last round.

    Attributes:
        path: The file.
        key: A hash of everything that the model depends on.
    """

    path: Path
    key: str

    @classmethod
    def of(cls, path: Path, targets: Mapping[str, MaskTarget], *options: object) -> Checkpoint:
        """The checkpoint of a bootstrap of these targets with these options."""
        key = hashlib.sha256(ascii((__version__, options, list(targets))).encode())
        for target in targets.values():
            for part in (target.image.array, target.image.grid.corners, target.view.corners):
                key.update(part.tobytes())
        return cls(path, key.hexdigest())

    def load(self) -> ShapeModel | None:
        """None if there is none, or it is damaged, or it is of other masks or options."""
        with suppress(InputError, KeyError):
            sections = read_archive(self.path).sections
            if sections["bootstrap"]["key"] == self.key:
                return ShapeModel.from_section(sections["unfinished"])
        return None

    def save(self, model: ShapeModel) -> None:
        """Keep a round's model, in place of the one before."""
        sections = {"bootstrap": {"key": self.key}, "unfinished": model.to_section()}
        save_file(self.path, encode_archive(sections), command="checkpoint")
