"""The trained models that a scan is segmented with: the shipped ones, or a user's file."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Literal, TypeVar, cast, get_args

from glandfit.anatomy import PROSTATE, kind_of
from glandfit.errors import InputError
from glandfit.io.archive import Archive, Section, encode_archive, read_archive
from glandfit.io.files import PathLike, existing
from glandfit.io.output import save_file

if TYPE_CHECKING:
    from glandfit.appearance import AppearanceModel
    from glandfit.medial import ShapeModel
    from glandfit.network.model import NetworkModel
    from glandfit.network.task import Modality
    from glandfit.profiles import ProfileModel

Method = Literal["best", "aam", "medial"]
Part = TypeVar("Part")

_USED: dict[str, tuple[str, ...]] = {
    "best": ("network",),
    "aam": ("appearance",),
    "medial": ("appearance", "profiles"),
}
"""The models that each method needs, with the best method first."""

SHIPPED = Path(__file__).parents[1] / "models"


class Models:
    """The trained models that `segment` uses: the shipped ones, or those of a user's file.

    A user's file stands for itself, so that its contours owe nothing to the shipped weights. Only
    the shape model, which moves no contour, is the shipped one unless the file has its own. Each
    model is unpacked on first use.

    Example:
        >>> models = glandfit.load_models()
        >>> models.modality, models.structures
        ('mr', ('Prostate',))
    """

    def __init__(self, own: Archive | None = None, name: str = "The shipped model") -> None:
        self._own, self.name = own, name

    def __repr__(self) -> str:
        names = ", ".join([*self.structures, *["zones"] * self.has_zones])
        return f"<Models for {self.modality}: {names}>"

    @classmethod
    def of(cls, sections: Mapping[str, Section]) -> Models:
        """Models that have just been trained."""
        checksum = hashlib.sha256(encode_archive(sections)).hexdigest()
        return cls(Archive(dict(sections), checksum), "The trained model")

    def save(self, path: PathLike) -> Path:
        """Write them to one file, which `load_models` reads, and return its path."""
        names = self._own.sections if self._own else ("appearance", "network", "profiles")
        sections = {name: self._archive(name).sections[name] for name in names}
        return save_file(path, encode_archive(sections))

    def has(self, section: str) -> bool:
        """Whether there is a `network`, an `appearance` model, and so on."""
        return self._own is None or section in self._own.sections

    @property
    def modality(self) -> Modality:
        """The kind of scan that they take: `mr`, `us` or `ct`."""
        if self.has("network"):
            return self.network.task.modality
        return cast("Modality", self._appearance_says("modality", "mr"))

    @property
    def structures(self) -> tuple[str, ...]:
        """The names of what they outline. The first is the result's `mask`."""
        if self.has("network"):
            return self.network.task.structures
        return (self._appearance_says("structure", PROSTATE.name),)

    @property
    def is_prostate(self) -> bool:
        """Whether the first structure is the prostate."""
        return kind_of(self.structures[0]) is PROSTATE

    @property
    def has_zones(self) -> bool:
        """Whether they divide the gland into the peripheral zone and the rest."""
        return self.has("network") and self.network.task.zones

    def method(self, asked: str | None) -> Method:
        """The method asked for, or else the best that these models allow.

        Raises:
            InputError: There is no such method, or it needs a model that is not among these.
        """
        if asked not in (None, *get_args(Method)):
            raise InputError(f"There is no method {asked!r}. Use one of {get_args(Method)}.")
        possible = [each for each, used in _USED.items() if all(map(self.has, used))]
        if not possible:
            raise InputError(f"{self.name} outlines nothing. Make a model with `glandfit train`.")
        if asked is not None and asked not in possible:
            lacking = next(each for each in _USED[asked] if not self.has(each))
            raise InputError(
                f"{self.name} has no {lacking} model. Use it with --method {possible[0]}, or train "
                "it again."
            )
        return cast(Method, asked or possible[0])

    def checksums(self, method: Method | None) -> dict[str, str]:
        """The SHA-256 of the file behind each model that a method, or a supplied mask, uses."""
        used = ("shape", *(_USED[method] if method else ()), *["network"] * self.has_zones)
        return {name: self._archive(name).sha256 for name in used}

    @cached_property
    def appearance(self) -> AppearanceModel:
        from glandfit.appearance import AppearanceModel

        return self._unpacked("appearance", AppearanceModel.from_section)

    @cached_property
    def network(self) -> NetworkModel:
        from glandfit.network.model import NetworkModel

        return self._unpacked("network", NetworkModel.from_section)

    @cached_property
    def profiles(self) -> ProfileModel:
        from glandfit.profiles import ProfileModel

        return self._unpacked("profiles", ProfileModel.from_section)

    @cached_property
    def shape(self) -> ShapeModel:
        from glandfit.medial import ShapeModel

        return self._unpacked("shape", ShapeModel.from_section)

    def _appearance_says(self, key: str, default: str) -> str:
        """Files of release 0.1.0 say nothing, since all were for the prostate on MR."""
        section = self._own.sections.get("appearance", {}) if self._own else {}
        return str(section.get(key, default))

    def _archive(self, section: str) -> Archive:
        if self._own is None or (section == "shape" and section not in self._own.sections):
            return _shipped(section)
        if section not in self._own.sections:
            raise InputError(f"{self.name} has no {section} model. Make one with `glandfit train`.")
        return self._own

    def _unpacked(self, section: str, unpack: Callable[[Section], Part]) -> Part:
        parts = self._archive(section).sections[section]
        try:
            return unpack(parts)
        except InputError:
            raise
        except (AttributeError, IndexError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{self.name} has a damaged {section} model. Copy it again, or train a new one."
            ) from error


def load_models(source: PathLike | Models | None = None) -> Models:
    """Read the models in a file, or the shipped ones. Load once to segment many scans.

    Args:
        source: A file that `train` wrote. By default, the shipped models.

    Returns:
        The models, for the `model` argument of `segment`.

    Raises:
        InputError: The file is missing, damaged, or of a later release.

    Example:
        >>> glandfit.load_models().method(None)
        'best'
    """
    if isinstance(source, Models):
        return source
    if source is None:
        return _shipped_models()
    return Models(read_archive(existing(source)), str(source))


@cache
def _shipped_models() -> Models:
    return Models()


@cache
def _shipped(section: str) -> Archive:
    return read_archive(SHIPPED / f"{section}.model")
