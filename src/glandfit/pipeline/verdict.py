"""The verdict that every command gives on its result, and the reasons behind it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

Level = Literal["pass", "review", "fail"]

GLAND_CHANGE = 0.02
"""Whatever drops, cuts or fills more than this share of the gland is a reason for review."""


@dataclass(frozen=True)
class Reason:
    """One thing that a check found wrong.

    Attributes:
        text: Whole sentences: what is wrong, and what to do.
        fatal: Whether it leaves no credible result.
        slices: The axial slices that it concerns, from 0 at the most inferior.
    """

    text: str
    fatal: bool = False
    slices: tuple[int, ...] = ()


@dataclass(frozen=True)
class Verdict:
    """How far to trust a result.

    Attributes:
        level: `pass` if no check found a reason, `fail` if one was fatal, and otherwise `review`.
        reasons: Their sentences.
        slices: The axial slices to look at first. A result that passes may have some too.
    """

    level: Level
    reasons: tuple[str, ...] = ()
    slices: tuple[int, ...] = ()

    @classmethod
    def of(cls, reasons: Iterable[Reason | str], slices: Iterable[int] = ()) -> Verdict:
        """The verdict that these reasons add up to. A failure keeps only its first cause."""
        found = [each if isinstance(each, Reason) else Reason(each) for each in reasons]
        if fatal := [each.text for each in found if each.fatal]:
            return cls("fail", (fatal[0],))
        listed = {*slices, *(index for each in found for index in each.slices)}
        texts = tuple(dict.fromkeys(each.text for each in found))
        return cls("review" if found else "pass", texts, tuple(sorted(listed)))
