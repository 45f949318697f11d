"""Target volumes: a structure and a margin toward each of the patient's sides, less others."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from glandfit.anatomy import TARGETS, kind_of
from glandfit.errors import InputError
from glandfit.geometry import Grid, Structure, Structures, Volume
from glandfit.measures.dilation import dilated

DIRECTIONS = ("right", "left", "anterior", "posterior", "inferior", "superior")
"""Against and along x, y and z."""

MAX_MARGIN_MM = 30.0
MAX_TARGETS = 20

_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9 _+.-]{0,14}[A-Za-z0-9])?")
_MILLIMETRES = re.compile(r"([-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+))\s*(?:mm)?", re.IGNORECASE)
_HINT = 'Write it like "3" or "PTV=2.5,posterior=0", in millimetres with a decimal point.'


@dataclass(frozen=True)
class Margin:
    """How to make a target volume.

    Attributes:
        name: What to call the target.
        right, left, anterior, posterior, inferior, superior: The millimetres that it adds toward
            each of the patient's sides.
        of: The structure to grow, or several joined by `+`. The default is the gland.
        avoid: The structures to leave out of the target, joined by `+`.

    Example:
        >>> glandfit.Margin.parse("Boost=5,posterior=2,of=Lesion,avoid=Urethra").describe()
        '5 mm, posterior 2 mm, round Lesion, avoiding Urethra'
    """

    name: str = "PTV"
    right: float = 0.0
    left: float = 0.0
    anterior: float = 0.0
    posterior: float = 0.0
    inferior: float = 0.0
    superior: float = 0.0
    of: str = ""
    avoid: str = ""

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise InputError(
                f"{self.name[:40]!r} cannot name a target. Use up to 16 unaccented letters, "
                "digits, spaces and _+.- that start with a letter and end with a letter or digit."
            )
        for direction, size in self.sizes_mm.items():
            if not 0 <= size <= MAX_MARGIN_MM:
                raise InputError(
                    f"The {direction} margin of {self.name} is {size:g} mm. "
                    f"Give one from 0 to {MAX_MARGIN_MM:g} mm."
                )

    @classmethod
    def parse(cls, text: str) -> Margin:
        """Read "[NAME=]MM" for all directions, then any "DIRECTION=MM", separated by commas.

        Without the first part, directions that aren't named get no margin. "of=NAME" and
        "avoid=NAME+NAME" may follow.
        """

        def refusal(cause: str) -> InputError:
            return InputError(f"The margin {text[:80]!r} {cause}. {_HINT}")

        name, everywhere = cls.name, 0.0
        given: dict[str, float] = {}
        named: dict[str, str] = {}
        for position, part in enumerate(text.split(",")):
            key, _, value = (word.strip() for word in part.partition("="))
            if key.lower() in ("of", "avoid"):
                if key.lower() in named or not value:
                    raise refusal(f"needs one {key.lower()}=NAME, with + between several names")
                named[key.lower()] = value
                continue
            key, _, value = (word.strip() for word in part.rpartition("="))
            if not (number := _MILLIMETRES.fullmatch(value)):
                raise refusal(f"has {value[:20]!r} where a number belongs")
            if key.lower() in given:
                raise refusal(f"sets {key.lower()} twice")
            if key.lower() in DIRECTIONS:
                given[key.lower()] = float(number[1])
            elif position == 0 and not _resembles_direction(key):
                name, everywhere = key or name, float(number[1])
            elif key:
                raise refusal(f"has {key[:20]!r}, which is none of {', '.join(DIRECTIONS)}")
            else:
                raise refusal(f"has {value[:20]} without a direction")
        if len(named) == len(text.split(",")):
            raise refusal("gives no size")
        sizes = (given.get(direction, everywhere) for direction in DIRECTIONS)
        return cls(name, *sizes, **named)  # type: ignore[arg-type]

    @property
    def sizes_mm(self) -> dict[str, float]:
        return {direction: getattr(self, direction) for direction in DIRECTIONS}

    def describe(self) -> str:
        """Such as "3 mm, posterior 0 mm"."""
        sizes = list(self.sizes_mm.values())
        usual = max(sizes, key=sizes.count)
        others = [f"{side} {size:g} mm" for side, size in self.sizes_mm.items() if size != usual]
        others += [f"round {self.of}"] * bool(self.of) + [f"avoiding {self.avoid}"] * bool(
            self.avoid
        )
        return ", ".join([f"{usual:g} mm", *others])

    def spec(self) -> str:
        """The text that `parse` makes this margin of."""
        parts = {self.name: 0, **self.sizes_mm, "of": self.of, "avoid": self.avoid}
        return ",".join(f"{key}={value}" for key, value in parts.items() if value != "")


@dataclass(frozen=True, eq=False)
class Target:
    """A target volume that a margin has made, such as a PTV."""

    margin: Margin
    mask: Volume
    """On the gland's grid."""
    cut_off_ml: float
    """What lies beyond the scan's edge, and is missing from the mask."""

    @property
    def name(self) -> str:
        return self.margin.name

    @property
    def structure(self) -> Structure:
        """As a structure. One whose name doesn't say what it is has the role of a PTV."""
        role = "" if kind_of(self.name) in TARGETS else "PTV"
        return Structure(self.name, self.mask, role=role)

    @property
    def warning(self) -> str | None:
        """A sentence for the user, if the scan's edge cuts this target off."""
        if not self.cut_off_ml:
            return None
        return (
            f"{self.name} reaches beyond the edge of the scan, which cuts off "
            f"{max(self.cut_off_ml, 0.01):.2f} ml of it: its margin is incomplete there."
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "description": self.margin.describe(),
            "margin_mm": self.margin.sizes_mm,
            "of": self.margin.of or None,
            "avoid": self.margin.avoid or None,
            "volume_ml": round(self.mask.volume_ml, 3),
            "cut_off_ml": round(self.cut_off_ml, 3),
        }


def parse_margins(margins: Iterable[str | Margin], gland_name: str = "Prostate") -> list[Margin]:
    """The margins of one run, whose names must differ from each other's and the gland's."""
    parsed = [each if isinstance(each, Margin) else Margin.parse(str(each)) for each in margins]
    if len(parsed) > MAX_TARGETS:
        raise InputError(f"There are {len(parsed)} margins. Give at most {MAX_TARGETS}.")
    taken = {gland_name.casefold()}
    for margin in parsed:
        if margin.name.casefold() in taken:
            raise InputError(
                f"Two structures would be named {margin.name}. "
                'Give each margin a name of its own, like "CTV=3" and "PTV=5".'
            )
        taken.add(margin.name.casefold())
    return parsed


def expanded(mask: Volume, margin: Margin, avoid: Sequence[Structure] = ()) -> Target:
    """The target that a margin makes of a mask that isn't empty, less the structures to avoid."""
    whole = dilated(mask, np.reshape(list(margin.sizes_mm.values()), (3, 2)))
    for each in avoid:
        whole.array[each.voxels(whole.grid).array] = False
    within = whole.resampled(mask.grid, nearest=True)
    lost = int(np.count_nonzero(whole.array) - np.count_nonzero(within.array))
    return Target(margin, within, lost * mask.grid.voxel_ml)


def targets_of(
    margins: Sequence[Margin], default: Structure, structures: Sequence[Structure], grid: Grid
) -> list[Target]:
    """The targets on a grid. Each grows from `default`, one of `structures`, or an earlier target.

    Raises:
        InputError: A margin names a structure that is not there or has no volume, or has the name
            of one that is, or its target comes out empty.
    """
    known, targets = list(dict.fromkeys([default, *structures])), []
    for margin in margins:
        if margin.name.casefold() in (each.name.casefold() for each in known):
            raise InputError(f"Two structures would be named {margin.name}. Rename the margin.")
        sources = _solids_named(margin.of, known, margin) if margin.of else [default]
        avoid = _solids_named(margin.avoid, known, margin) if margin.avoid else []
        mask = Volume(np.any([each.voxels(grid).array for each in sources], 0), grid)
        target = expanded(mask, margin, avoid) if mask.array.any() else None
        if target is None or not target.mask.array.any():
            raise InputError(f"The margin {margin.name} leaves nothing: {margin.describe()}.")
        targets.append(target)
        known.append(target.structure)
    return targets


def _solids_named(names: str, known: Sequence[Structure], margin: Margin) -> list[Structure]:
    """By name alone: the numbers are those of different files."""
    solids = Structures(tuple(replace(each, number=None) for each in known if each.is_solid))
    try:
        return solids.select(names)
    except InputError:
        raise InputError(
            f"The margin {margin.name} names {names!r}, which is not just one structure with a "
            f"volume, or several joined by +. Choose from: {', '.join(map(repr, solids.names))}."
        ) from None


def _resembles_direction(word: str) -> bool:
    """Whether a word is a shortened or misspelt direction, and so must not become a name."""
    from difflib import get_close_matches

    word = word[:40].lower()
    known = (*DIRECTIONS, "cranial", "caudal", "lateral", "dorsal", "ventral")
    shortened = any(direction.startswith(word) for direction in known)
    return bool(word) and (shortened or bool(get_close_matches(word, known, cutoff=0.75)))
