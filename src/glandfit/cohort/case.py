"""One case of a cohort: its files, and what a manifest says of it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from glandfit import anatomy
from glandfit.io.tables import column_key

Need = Literal["scans", "masks", "pairs"]


@dataclass(frozen=True)
class Case:
    """One scan of a cohort, with the files and values that go with it.

    Attributes:
        name: Users' text: it may hold any character, and is no safe path.
        image: The scan.
        mask: The file that holds the gland, and perhaps other structures.
        columns: The manifest's row, by `io.tables.column_key`. A value has one spelling in its
            column.
        others: Its further files: by the key of each manifest column that lists files, or by
            what a file in its folder is named for, such as `lesion` or `adc`.
        written: The manifest's row by heading, just as it is written.
    """

    name: str
    image: Path | None = None
    mask: Path | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    others: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    written: Mapping[str, str] = field(default_factory=dict)

    @property
    def series(self) -> str | None:
        """The DICOM series that the manifest asks for."""
        return self.series_in("series")

    @property
    def structure_files(self) -> tuple[Path, ...]:
        """`mask`, and those of `others` that are listed under `add` or named for a structure."""
        named = (paths for key, paths in self.others.items() if holds_structures(key))
        found = [self.mask, *(path for paths in named for path in paths)]
        return tuple(dict.fromkeys(path for path in found if path))

    def series_in(self, column: str) -> str | None:
        """The DICOM series that a column names. pandas writes 4 as 4.0 beside blanks."""
        return re.sub(r"^(\d+)[.,]0$", r"\1", self.columns.get(column_key(column), "")) or None

    def others_for(self, word: str) -> dict[str, tuple[Path, ...]]:
        """Those of `others` that a word stands for: `lesion` finds `lesion2` and `p1_lesion`."""
        whole = re.compile(rf"(?<![^\W\d_]){re.escape(column_key(word))}(?![^\W\d_])")
        return {key: paths for key, paths in self.others.items() if whole.search(key)}

    def heading(self, key: str) -> str:
        """A column's heading as the manifest writes it, or else the key itself."""
        return dict(zip(self.columns, self.written, strict=False)).get(key, key)


def is_add_column(key: str) -> bool:
    """Whether a column is `add`, `add 2` or the like, which lists files of any structures."""
    return bool(re.fullmatch(r"add_?\d*", key))


def holds_structures(name: str) -> bool:
    """Whether a column or file is named for structures other than the whole gland."""
    kinds = set(anatomy.kinds_named_in(name)) - {anatomy.PROSTATE}
    return bool(kinds or is_add_column(name) or re.search(r"(?<![a-z])zon(es|al)", name, re.I))
