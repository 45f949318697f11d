"""What every kind of case does alike: take steps, undo them, and save."""

from __future__ import annotations

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from glandfit.editor.backdrops import Backdrop
from glandfit.editor.folder import Folder, summary_in
from glandfit.editor.journal import Journal, Step, digest, locked
from glandfit.editor.steps import MalformedError
from glandfit.errors import InputError

Content = dict[str, Any]
"""Plain values for the page."""


class OutOfDateError(InputError):
    """A page has acted on a picture that another has since changed."""


class Case(ABC):
    """A result and the steps that have been taken on it.

    The journal's file is the one truth, and is read for every request. So two tabs, or two
    editors, see each other's work, and neither can act on a picture that is out of date.

    Attributes:
        folder: Where it is saved.
        backdrops: Its images.
        on_saved: Called with the new result, or None if the first has been put back.
    """

    def __init__(self, folder: Folder, backdrops: Sequence[Backdrop]) -> None:
        self.folder, self.backdrops = folder, backdrops
        self.on_saved: Callable[[Any], None] = lambda result: None
        self._working = threading.RLock()

    @abstractmethod
    def layout(self) -> Content:
        """What stays the same: its `name`, `subject`, `views`, `tools` and `commands`."""

    @abstractmethod
    def next_step(self, asked: Mapping[str, Any], steps: Sequence[Step]) -> Step:
        """The step that the page asks for. Raises `InputError` if it cannot be taken."""

    @abstractmethod
    def picture(self, steps: Sequence[Step]) -> Content:
        """What must follow a click at once: the `structures`, and each view's `layers`."""

    @abstractmethod
    def details(self, steps: Sequence[Step]) -> Content:
        """What may come a moment later: the 3D view's `items`, the measures and the like."""

    @abstractmethod
    def result(self, steps: Sequence[Step]) -> tuple[Any, dict[str, bytes]]:
        """The edited result and its files."""

    def across(self, view: int, point: object) -> list[float] | None:
        """Where a point of one view lies in the other, if there is one."""
        return None

    @property
    def journal(self) -> Journal:
        """As it is on the disk."""
        journal = Journal.read(self.folder.path)
        if journal.base != self.folder.base:
            raise InputError(
                f"The result in {self.folder.path} was replaced. Start the editor again."
            )
        return journal

    def opening(self) -> Content:
        """All that a page needs to start."""
        about = {"folder": str(self.folder.path), "notice": self.folder.notice}
        return {**self.layout(), **about, "state": self.state()}

    def state(self, journal: Journal | None = None) -> Content:
        """The `picture`, and how far the work has got."""
        journal = journal or self.journal
        with self._working:
            picture = self.picture(journal.steps)
        return picture | {
            "revision": journal.revision,
            "can_undo": bool(journal.steps),
            "can_redo": bool(journal.undone),
            "unsaved": (unsaved := journal.is_unsaved),
            "edited": bool(journal.saved),
            "accepted": journal.is_accepted and not unsaved,
            "verdict": summary_in(self.folder.path).get("verdict", ""),
        }

    def detailed(self) -> Content:
        """The `details` of the steps that are now in force."""
        journal = self.journal
        return self.details(journal.steps) | {"revision": journal.revision}

    def act(self, action: str, revision: object, asked: object = None) -> Content:
        """Do what a page asks, and return the new `state`.

        Args:
            action: `step`, `undo`, `redo`, `save` or `accept`; `try`, which shows a step without
                taking it; or `look`, which does nothing.
            revision: That of the state which the page was showing.
            asked: The step.

        Raises:
            OutOfDateError: The page was out of date. Nothing changes.
            InputError: It cannot be done. Nothing changes.
        """
        with locked(self.folder.path), self._working:
            before = self.journal
            if revision != before.revision:
                raise OutOfDateError(
                    "This case was changed in another tab or window, so your last action was not "
                    "carried out. You now see those changes."
                )
            journal = self._after(before, action, asked)
            if kept := action != "try" and journal != before:
                journal = replace(journal, revision=before.revision + 1)
            # A step is kept only once it has been seen to work, or the case would not open again.
            state = self.state(journal)
            if kept:
                journal.write(self.folder.path)
        last = (journal.undone if action == "undo" else journal.steps)[-1:] or [{}]
        where = {key: last[0][key] for key in ("structure", "axis", "index") if key in last[0]}
        return state | {"changed": where}

    def _after(self, journal: Journal, action: str, asked: object) -> Journal:
        match action:
            case "step" | "try" if isinstance(asked, dict):
                return journal.after(self.next_step(asked, journal.steps))
            case "undo":
                return journal.undo()
            case "redo":
                return journal.redo()
            case "look":
                return journal
            case "save":
                return self._saved(journal)
            case "accept":
                journal = self._saved(journal)
                if summary_in(self.folder.path).get("verdict") == "fail":
                    raise InputError("This case has no contour to accept. Draw one, or go on.")
                return replace(journal, accepted=journal.saved)
        raise MalformedError

    def _saved(self, journal: Journal) -> Journal:
        if not journal.is_unsaved:
            return journal
        if journal.steps:
            result, files = self.result(journal.steps)
            self.folder.save(files)
        else:
            result = None
            self.folder.restore()
        journal = replace(journal, saved=digest(journal.steps))
        try:
            self.on_saved(result)
        except InputError as error:
            replace(journal, revision=journal.revision + 1).write(self.folder.path)
            raise InputError(
                f"The case is saved, but its batch's summary is not. {error}"
            ) from error
        return journal
