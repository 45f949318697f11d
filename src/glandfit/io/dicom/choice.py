"""Which series of a study to read, from headers alone, and the reasons in sentences."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice

from glandfit.errors import InputError
from glandfit.io.dicom.acquisition import Acquisition, Drawbacks, is_adc, rules_out_t2
from glandfit.io.dicom.catalogue import Entry
from glandfit.io.dicom.datasets import frame_count, text
from glandfit.io.dicom.frames import MAX_FRAMES, frames_of, regular_grid
from glandfit.io.dicom.stacks import Stack, patient_count, patient_key, several_volumes, stacks_of

_MOST_LISTED = 40
_MOST_SAMPLED_FRAMES = 8


def choose(
    entries: Sequence[Entry], name: str, wanted: str | None, any_series: bool, drawn_on: str = ""
) -> tuple[Stack, list[str]]:
    """The stack that the user asked for, or the one that a contour was `drawn_on`, or the axial T2.

    A T2 is repeated when the patient has moved, so a contour of one need not fit the other.
    """
    # Most series of a study are dynamic or diffusion scans, which need no closer look.
    others = {entry for entry in entries if rules_out_t2(entry.brief)}
    scans = [entry for entry in entries if entry in others or _acquisitions(entry)]
    if not any(map(_acquisitions, scans)):
        kinds = sorted({text(entry.header, "Modality") for entry in entries} - {""})
        raise InputError(
            f"{name} holds DICOM files ({', '.join(kinds)}) but no images that state their "
            "position, orientation and pixel spacing. Name the folder of the scan itself."
        )
    outlined = [entry for entry in scans if entry.uid == drawn_on]
    if wanted is not None:
        scans = _named(scans, name, wanted)
    elif outlined and (any_series or _ranked(outlined[0])):
        scans = outlined
    if any_series and len(placed := list(islice(filter(_acquisitions, scans), 2))) == 1:
        scans = placed
    headers = [[entry.brief] if entry in others else entry.samples for entry in scans]
    if patient_count([header for each in headers for header in each]) > 1:
        raise InputError(
            f"{name} holds more than one patient. Give each a folder, or choose with --series:"
            + _listing(scans, with_uids=True)
        )
    if len(scans) == 1 and (wanted is not None or any_series):
        stack = _only_stack(scans[0], name)
        return stack, [f"Read {_summary(stack)}."]
    return _axial_t2(scans, others, name)


def _named(scans: list[Entry], name: str, wanted: str) -> list[Entry]:
    """The series with this UID, number or description, or else with it in their description."""
    word = wanted.strip().casefold()
    found = (
        [each for each in scans if word in (each.uid, str(each.number))]
        or [each for each in scans if word == each.description.casefold()]
        or [each for each in scans if not word.isdigit() and word in each.description.casefold()]
    )
    # Vendors call it `dADC` or `Apparent Diffusion Coefficient`, and keep an `eADC` beside it.
    if word == "adc" and len(found) != 1:
        found = [each for each in scans if is_adc(each.brief)] or found
    if not (found := list(filter(_acquisitions, found))):
        raise InputError(f"{name} has no series {wanted!r}. It has:{_listing(scans)}")
    if len(found) > 1:
        raise InputError(
            f"{name} has {len(found)} series that match {wanted!r}. "
            f"Give --series the number or UID of one:{_listing(found, with_uids=True)}"
        )
    return found


def _only_stack(entry: Entry, name: str) -> Stack:
    """A series' one volume, its one T2 echo, or its in-phase image. A scout is no volume."""
    stacks = stacks_of(entry)
    volumes = [stack for stack in stacks if len(stack.planes) > 2] or stacks[:1]
    in_phase = [stack for stack in volumes if stack.acquisition.dixon == "in-phase"]
    t2 = [stack for stack in volumes if stack.acquisition.may_be_axial_t2]
    for found in (volumes, t2, in_phase):
        if len(found) == 1:
            return found[0]
    raise several_volumes(f"{name}: {entry}", len(volumes))


def _axial_t2(scans: list[Entry], others: set[Entry], name: str) -> tuple[Stack, list[str]]:
    hopes = {entry: at for entry in scans if entry not in others and (at := _at_best(entry))}
    ranked: dict[Stack, Drawbacks] = {}
    for entry in sorted(hopes, key=hopes.__getitem__):
        if not ranked or hopes[entry] <= min(ranked.values()):
            if not (found := _ranked(entry)):
                del hopes[entry]
            ranked |= found
    if not ranked:
        raise InputError(
            f"{name} has no axial T2 series. Export that one from the PACS, or, if one of these "
            f"is it, choose it with --series:{_listing(scans)}{_gap(scans)}"
        )
    best = min(ranked.values())
    equals = [stack for stack, drawbacks in ranked.items() if drawbacks == best]
    days = {text(entry.header, "StudyDate") for entry in hopes} - {""}
    studies = {text(entry.header, "StudyInstanceUID") for entry in hopes}
    chosen = _latest(equals) if len(equals) == 1 or not best.of_unknown_weighting else None
    if chosen is None or min(len(days), len(studies)) > 1:
        if len(hopes) == 1:
            raise several_volumes(f"{name}: {equals[0].entry}", len(equals))
        raise InputError(
            f"{name} has no clear choice of axial T2 series. Choose one with --series:"
            + _listing(list(hopes), with_uids=True)
        )

    notes = [f"Chose {_summary(chosen)}{f', of {len(scans)} series' * (len(scans) > 1)}."]
    if best.of_unknown_weighting:
        notes.append("Its headers don't give its weighting; it was taken to be T2.")
    for entry in [entry for entry in hopes if entry is not chosen.entry]:
        own = min((ranked[stack] for stack in ranked if stack.entry is entry), default=hopes[entry])
        if own == best:
            notes.append(f"The axial T2 was repeated: took the later one, not {entry}.")
        else:
            why = next(f for f, a, b in zip(best._fields, own, best, strict=True) if a != b)
            notes.append(f"Passed over {entry}, which is {why.replace('_', ' ')}.")
    return chosen, notes


def _at_best(entry: Entry) -> Drawbacks | None:
    """The fewest drawbacks that a series can have, by its samples. None if it is no axial T2.

    A series that cannot win need not have all its headers parsed.
    """
    sampled = _acquisitions(entry)
    # The samples may have missed the in-phase image, in a series that holds all four.
    dixon = [each for each in sampled if each.dixon and each.plane == "axial"]
    found = [each for each in sampled if each.may_be_axial_t2]
    hopes = [each.drawbacks(slices=MAX_FRAMES, echoes=1) for each in found]
    return Drawbacks(*[False] * len(Drawbacks._fields)) if dixon else min(hopes, default=None)


def _ranked(entry: Entry) -> dict[Stack, Drawbacks]:
    """The series' axial T2 volumes, from all its headers."""
    stacks = stacks_of(entry)
    volumes = [stack for stack in stacks if len(stack.planes) > 2] or stacks
    # Whatever it is called, a series that looks in three directions is a localiser.
    if len({stack.acquisition.plane for stack in volumes}) == 3:
        return {}
    alike = Counter(stack.acquisition.contrast[1:] for stack in volumes)
    return {
        stack: stack.acquisition.drawbacks(len(stack.planes), alike[stack.acquisition.contrast[1:]])
        for stack in volumes
        if stack.acquisition.may_be_axial_t2
    }


def _gap(scans: list[Entry]) -> str:
    """A lone series' missing slice, so that one refusal tells all that is wrong with it."""
    try:
        if len(scans) == 1 and len(slices := stacks_of(scans[0])[0].slices) > 1:
            regular_grid(slices, "That series also")
    except InputError as error:
        return f"\n{error}"
    return ""


def _latest(stacks: list[Stack]) -> Stack | None:
    """The last to be acquired, by the first clock that they all have and that tells them apart."""
    if len(stacks) == 1:
        return stacks[0]
    for day, time in (("SeriesDate", "SeriesTime"), ("AcquisitionDate", "AcquisitionTime")):
        times = [(text(stack.header, day), text(stack.header, time)) for stack in stacks]
        if all(time for _, time in times) and times.count(max(times)) == 1:
            return stacks[times.index(max(times))]
    numbers = [stack.entry.number or 0 for stack in stacks]
    return stacks[numbers.index(max(numbers))] if numbers.count(max(numbers)) == 1 else None


def _acquisitions(entry: Entry) -> list[Acquisition]:
    return [
        Acquisition(frame)
        for header in entry.samples
        for frame in frames_of(entry.files[0], header, _MOST_SAMPLED_FRAMES)
    ]


def _summary(stack: Stack) -> str:
    taken = stack.acquisition
    facts = [f"{taken.plane} {taken.kind}", f"{len(stack.planes)} slices"]
    facts += [f"Dixon {taken.dixon}"] * (taken.dixon not in ("", "fat"))
    if taken.echo_ms and taken.repetition_ms:
        facts += [f"TE {taken.echo_ms:.0f} ms", f"TR {taken.repetition_ms:.0f} ms"]
    return f"{stack.entry} ({', '.join(facts)})"


def _listing(scans: Sequence[Entry], *, with_uids: bool = False) -> str:
    """A line for each series. Patients are numbered, since messages end up in logs."""
    scans = list(filter(_acquisitions, scans))
    keys = [
        (patient_key(entry.header, "PatientID"), patient_key(entry.header, "PatientName"))
        for entry in scans
    ]
    patients = list(dict.fromkeys(keys))
    lines = []
    for entry, key in list(zip(scans, keys, strict=True))[:_MOST_LISTED]:
        taken = _acquisitions(entry)[-1]
        images = len(entry.files) * frame_count(entry.header)
        facts = [f"{taken.plane} {taken.kind}", f"{images} images"]
        facts += [f"patient {patients.index(key) + 1}"] * (len(patients) > 1)
        facts += [f"UID {entry.uid}"] * with_uids
        lines.append(f"\n  {entry}: {', '.join(facts)}")
    return "".join(lines) + f"\n  and {len(scans) - len(lines)} more" * (len(scans) > len(lines))
