"""Which structure of a prediction is scored against which of a reference."""

from dataclasses import dataclass

from glandfit import anatomy
from glandfit.geometry import Structure, Structures
from glandfit.geometry.structure import is_by_number
from glandfit.pipeline.inputs import check_named

UNNAMED = "Structure"


@dataclass(frozen=True)
class Pair:
    """A reference and its prediction, under the name that they go by in every case.

    The `main` pair is the gland, or the structure asked for. It is scored even if no case has a
    prediction of it.
    """

    name: str
    prediction: Structure | None
    reference: Structure
    is_main: bool = False


def paired_structures(
    found: Structures | None,
    expected: Structures,
    wanted: str | int | None,
    notes: list[str],
    *,
    numbered: bool,
) -> list[Pair]:
    """Each reference to score, the gland first. What is worth saying is added to `notes`.

    Predictions are `numbered` if their labels tell structures apart, and don't just mean "inside".
    """
    if wanted is not None:
        reference = expected.choose(wanted)
        prediction = _answer(found, reference, wanted, expected, numbered) if found else None
        return [_main(prediction, reference, notes, fallback=str(wanted))]
    for each in filter(None, (found, expected)):
        check_named(each)
    # A file of one nameless mask says nothing of what it is, so it goes with the other's gland.
    ours, theirs = (_with_gland(each) for each in (found, expected))
    if len(theirs) < 2:
        reference = expected.choose()
        prediction = _namesake(reference, ours) or _gland_for(found, reference)
        return [_main(prediction, reference, notes)]
    only = found[0] if found and len(found) == 1 else None
    if only and only.kind in (None, anatomy.PROSTATE) and not _namesake(only, theirs):
        return [_main(only, expected.choose(), notes)]
    pairs, names = list[Pair](), [_name(each) for each in theirs]
    for reference, name in zip(theirs, names, strict=True):
        name = reference.name if names.count(name) > 1 else name
        if any(pair.name == name for pair in pairs):
            name = f"{name} ({reference.number})"
        prediction = _namesake(reference, ours, theirs)
        pairs.append(
            Pair(name, prediction, reference, found is None and name == anatomy.PROSTATE.name)
        )
    used = [pair.prediction for pair in pairs]
    if spare := [each.name for each in ours if each not in used]:
        notes.append(f"In no reference, so not scored: {', '.join(spare)}.")
    return sorted(pairs, key=lambda pair: pair.name != anatomy.PROSTATE.name)


def _main(
    prediction: Structure | None, reference: Structure, notes: list[str], fallback: str = ""
) -> Pair:
    both = [each for each in (prediction, reference) if each and (each.named or each.kind)]
    if prediction and len({_name(each).casefold() for each in both}) > 1:
        notes.append(f"Scored {prediction.name} against {reference.name}.")
    # A file's stem differs from case to case, so it can name no row.
    stated = [each for each in (reference, prediction) if each and (each.named or each.kind)]
    name = _name(stated[0]) if stated else f"Label {fallback}" if fallback else UNNAMED
    return Pair(name, prediction, reference, is_main=True)


def _name(structure: Structure) -> str:
    """`PZ` and `peripheral_zone` are one row, but `Lesion 1` and `Lesion 2` are two."""
    kind = structure.kind
    is_plain = anatomy.is_plain_name(structure.name.replace("_", " ")) or not structure.named
    return kind.name if kind and (is_plain or kind is anatomy.PROSTATE) else structure.name


def _namesake(
    structure: Structure, among: list[Structure], rivals: list[Structure] | None = None
) -> Structure | None:
    """The one of that name, or of that plain kind. Namesakes are told apart by number."""
    for key in (lambda each: each.name.casefold(), lambda each: _name(each).casefold()):
        found = [each for each in among if key(each) == key(structure)]
        if len(found) > 1 or sum(key(each) == key(structure) for each in rivals or ()) > 1:
            found = [each for each in found if each.number == structure.number]
        if len(found) == 1:
            return found[0]
    return None


def _gland_for(found: Structures | None, reference: Structure) -> Structure | None:
    is_gland = reference.kind in (None, anatomy.PROSTATE)
    glands = [each for each in _with_gland(found) if each.kind is anatomy.PROSTATE]
    if is_gland and len(glands) == 1:
        return glands[0]
    return found.choose() if found and (is_gland or len(found) == 1) else None


def _answer(
    found: Structures, reference: Structure, wanted: str | int, expected: Structures, numbered: bool
) -> Structure | None:
    """The prediction of what `--structure` picks. Numbers mean the same only in two label maps."""
    by_number = is_by_number(wanted)
    comparable = not by_number or (
        found.format == expected.format == "labels" and not (reference.named and found[0].named)
    )
    if len(found) == 1 and not numbered:
        return found[0]
    if comparable and (by_number or found.has(wanted)):
        parts = (
            [part for part in str(wanted).split(",") if found.has(part)] if by_number else [wanted]
        )
        return found.choose(",".join(map(str, parts))) if parts else None
    check_named(found)
    if namesake := _namesake(reference, _with_gland(found)):
        return namesake
    return (
        found.choose()
        if reference.kind in (anatomy.PROSTATE, anatomy.CTV) or not reference.named
        else None
    )


def _with_gland(found: Structures | None) -> list[Structure]:
    """Its solids, and the gland that its zones make if it has no other."""
    if found is None:
        return []
    # A zone that is named and empty has been left to the other.
    kinds, parts = {each.kind for each in found}, found.of_kind(*anatomy.GLAND_PARTS)
    if not parts or not kinds >= set(anatomy.ZONES) or found.of_kind(anatomy.PROSTATE):
        return found.solids
    return [found.union(parts).renamed(anatomy.PROSTATE.name), *found.solids]
