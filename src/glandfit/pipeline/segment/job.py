"""The options of `segment` for many scans, in a form that other processes can take."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from glandfit.errors import InputError
from glandfit.io.files import PathLike, existing
from glandfit.io.images import Scan
from glandfit.measures.margins import Margin
from glandfit.pipeline.inputs import axial_scan
from glandfit.pipeline.models import Method, Models, load_models
from glandfit.pipeline.segment.result import Result
from glandfit.pipeline.segment.run import check_options, segment
from glandfit.processes import WorkerDiedError
from glandfit.version import __version__


@dataclass(frozen=True)
class Job:
    method: Method
    model: Path | None
    model_checksums: tuple[str, ...]
    series: str | None
    margins: tuple[Margin, ...]
    name: str

    @classmethod
    def checked(
        cls,
        method: str | None,
        model: PathLike | None,
        series: str | int | None,
        margins: Sequence[str | Margin] | str,
        name: str,
    ) -> Job:
        """Refuse now what `segment` would refuse for every scan."""
        wanted = tuple(check_options(psa=None, margins=margins, name=name))
        path = None if model is None else existing(model).absolute()
        models = load_models(path)
        chosen = models.method(method)
        checksums = tuple(models.checksums(chosen).values())
        return cls(chosen, path, checksums, None if series is None else str(series), wanted, name)

    def models(self) -> Models:
        """Loaded once a process."""
        return _loaded(self.model, self.method, self.model_checksums)

    def read(self, source: Path, series: str | None = None) -> Scan:
        return axial_scan(source, series or self.series)

    def segment(self, scan: Scan, psa: float | None = None) -> Result:
        return segment(
            scan,
            method=self.method,
            model=self.models(),
            psa=psa,
            margins=self.margins,
            name=self.name,
        )

    def fingerprint(self, scan: Scan, *more: object) -> str:
        """A checksum of all that a contour and its exports depend on.

        It is taken of the scan as read, not of its files. So it covers a header's data file and
        the siblings of a DICOM file, and ignores paths, dates of files and a study's other series.
        """
        grid = scan.volume.grid
        facts = [__version__, self.method, self.model_checksums, self.margins, self.name, *more]
        facts += [grid.shape, grid.origin.tolist(), grid.steps.tolist()]
        if series := scan.dicom:
            facts += [series.images, [(each.tag, each.value) for each in series.header.elements()]]
        digest = hashlib.sha256(ascii(facts).encode())
        digest.update(np.ascontiguousarray(scan.volume.array).data)
        return digest.hexdigest()


def sentence_for(error: Exception) -> str:
    """Why one scan of many has no result."""
    if isinstance(error, InputError | WorkerDiedError):
        return str(error)
    return f"A fault in glandfit stopped it ({type(error).__name__}: {error}). Please report that."


@lru_cache(maxsize=2)
def _loaded(path: Path | None, method: Method, checksums: tuple[str, ...]) -> Models:
    models = load_models(path)
    if tuple(models.checksums(method).values()) != checksums:
        raise InputError(
            f"{path or 'The shipped model'} is not the same for a worker as it was when the run "
            "began. Start again, with the same file on every machine."
        )
    return models
