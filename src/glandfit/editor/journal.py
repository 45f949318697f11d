"""A case's steps, in a hidden file in its folder, so that work outlives the page and the server."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeAlias

from filelock import FileLock

from glandfit.errors import InputError
from glandfit.version import __version__

JOURNAL = ".edits.json"
FORMAT_VERSION = 1
MOST_STEPS = 5000
_LOCK = ".edits.lock"

Step: TypeAlias = dict[str, Any]
"""One thing that the user did, as plain values. `steps.py` lists the kinds."""


def digest(steps: Sequence[Step]) -> str:
    """Equal for steps that give the same result, which another release's need not. None give ""."""
    text = json.dumps([__version__, list(steps)], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest() if steps else ""


@dataclass(frozen=True)
class Journal:
    """The content of the file.

    Attributes:
        base: The checksum of the result that the steps start from.
        revision: Rises with every change, so that a page can tell that it is out of date.
        steps: Those in force, in order.
        undone: Those that can be redone, the next one last.
        saved: The `digest` of the steps that the output files hold.
        accepted: The `digest` of the steps that the user accepted, or None.
    """

    base: str = ""
    revision: int = 0
    steps: list[Step] = field(default_factory=list)
    undone: list[Step] = field(default_factory=list)
    saved: str = ""
    accepted: str | None = None

    @classmethod
    def read(cls, folder: Path) -> Journal:
        """A folder's journal, which is blank if it has none.

        Raises:
            InputError: It is damaged, or from a later release.
        """
        path = folder / JOURNAL
        try:
            fields = json.loads(path.read_bytes())
            if fields.pop("format_version") <= FORMAT_VERSION:
                return cls(**fields)
        except FileNotFoundError:
            return cls()
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise InputError(
                f"{path} is damaged. Move it away, to go on from the result as last saved."
            ) from error
        raise InputError(f"{folder} was edited by a later glandfit. Upgrade to go on with it.")

    def write(self, folder: Path) -> None:
        """Replace the file in one move. Hold the folder's `locked` meanwhile."""
        draft = folder / f"{JOURNAL}.new"
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **vars(self)}), "ascii")
        draft.replace(folder / JOURNAL)

    @property
    def is_unsaved(self) -> bool:
        """Whether the output files lag behind the steps."""
        return self.saved != digest(self.steps)

    @property
    def is_accepted(self) -> bool:
        """Whether the user accepted what the output files now hold."""
        return self.accepted == self.saved

    def after(self, step: Step) -> Journal:
        """With one more step, after which nothing can be redone."""
        if len(self.steps) >= MOST_STEPS:
            raise InputError(f"A case takes at most {MOST_STEPS} steps. Save it, and edit a copy.")
        return replace(self, steps=[*self.steps, step], undone=[])

    def undo(self) -> Journal:
        """Without its last step."""
        return replace(self, steps=self.steps[:-1], undone=self.undone + self.steps[-1:])

    def redo(self) -> Journal:
        """With the step that was last undone."""
        return replace(self, steps=self.steps + self.undone[-1:], undone=self.undone[:-1])


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Keep other tabs and other editors from a folder's journal."""
    try:
        with FileLock(folder / _LOCK):
            yield
    except OSError as error:
        raise InputError(
            f"Cannot write in {folder}: {error.strerror or error}. To edit a copy, give -o."
        ) from error
