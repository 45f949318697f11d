"""The options of `segment` for many scans, in a form that other processes can take."""

from __future__ import annotations

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from glandfit.errors import InputError
from glandfit.geometry import Structures
from glandfit.io.files import PathLike, existing, is_path, suffix_of
from glandfit.io.images import Scan
from glandfit.io.label_names import Labels, parse_labels
from glandfit.io.read import read_scan
from glandfit.measures.margins import Margin
from glandfit.pipeline.inputs import axial_scan
from glandfit.pipeline.models import Method, Models, load_models
from glandfit.pipeline.segment.result import Result
from glandfit.pipeline.segment.run import check_options, segment
from glandfit.processes import WorkerDiedError
from glandfit.version import __version__


@dataclass(frozen=True)
class Job:
    """The checked options of `segment`, with the model as a path and its checksums."""

    method: Method
    model: Path | None
    model_checksums: tuple[str, ...]
    series: str | None
    margins: tuple[Margin, ...]
    name: str | None
    structure: str | int | None = None
    labels: Labels | None = None

    @classmethod
    def checked(
        cls,
        method: str | None,
        model: PathLike | None,
        series: str | int | None,
        margins: Sequence[str | Margin] | str,
        name: str | None,
        *,
        structure: str | int | None = None,
        labels: Labels | None = None,
    ) -> Job:
        """Refuse now what `segment` would refuse for every scan."""
        wanted = tuple(check_options(psa=None, margins=margins, name=name))
        parse_labels(labels)
        if is_path(labels) and suffix_of(labels) == ".json":
            labels = Path(labels).expanduser().absolute()
        path = None if model is None else existing(model).absolute()
        models = load_models(path)
        chosen = models.method(method)
        checksums = tuple(models.checksums(chosen).values())
        series = None if series is None else str(series)
        return cls(chosen, path, checksums, series, wanted, name, structure, labels)

    def models(self) -> Models:
        """Loaded once a process."""
        return _loaded(self.model, self.method, self.model_checksums)

    def read(
        self, source: Path, series: str | None = None, drawn: Structures | None = None
    ) -> Scan:
        """The scan of the model's modality. In a study, the one that `drawn` is on comes first."""
        if self.models().modality == "mr":
            return axial_scan(source, series or self.series, drawn)
        return read_scan(source, series or self.series, any_series=True, drawn=drawn)

    def segment(
        self,
        scan: Scan,
        psa: float | None = None,
        *,
        mask: Structures | None = None,
        correct: Sequence[Structures] = (),
        add: Sequence[Structures] = (),
    ) -> Result:
        """`segment` with these options, and one scan's own inputs."""
        return segment(
            scan,
            method=self.method,
            model=self.models(),
            mask=mask,
            structure=None if mask is None else self.structure,
            correct=correct,
            add=add,
            psa=psa if self.models().is_prostate else None,
            margins=self.margins,
            name=self.name,
        )

    def fingerprint(self, scan: Scan, *more: object, structures: Sequence[Structures] = ()) -> str:
        """A checksum of all that a contour and its exports depend on.

        It is taken of the inputs as read, not of their files. So it covers a header's data file and
        the siblings of a DICOM file, and ignores paths, dates of files and a study's other series.
        """
        facts = [__version__, self.method, self.model_checksums, self.margins, self.name, *more]
        volumes, arrays = [scan.volume], []
        if series := scan.dicom:
            facts += [series.images, [(each.tag, each.value) for each in series.header.elements()]]
        for each in (each for found in structures for each in found):
            facts += [self.structure, each.name, each.number, each.code, each.role, each.colour]
            facts += [each.origin, each.point_names, each.slab_mm, each.frame_of_reference]
            volumes += [each.mask] if each.mask else []
            arrays.append(each.drawn_points())
        facts += [(v.grid.shape, v.grid.origin.tolist(), v.grid.steps.tolist()) for v in volumes]
        digest = hashlib.sha256(ascii(facts).encode())
        for array in (*arrays, *(volume.array for volume in volumes)):
            digest.update(np.ascontiguousarray(array).reshape(-1).data)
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
