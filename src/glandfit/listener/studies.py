"""The studies in the spool, and when each is due. The service's threads meet here."""

import logging
import math
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from glandfit.errors import InputError
from glandfit.io.output import save_folder
from glandfit.listener.examination import History, Outcome
from glandfit.listener.spool import Spool, State, Status, key_of
from glandfit.pipeline.segment.result import KIND

HEAD_START_S = 3.0
"""Segmenting begins this long before the quiet period ends, and is discarded if an image comes."""
LONGEST_RETRY_S = 30.0
_LONGEST_NAP_S = 60.0
_AGAIN = " It will be tried again."

log = logging.getLogger("glandfit.listener")


@dataclass(frozen=True)
class Timing:
    """The service's `--quiet`, `--patience` and `--keep`, in seconds."""

    quiet_s: float
    patience_s: float
    keep_s: float


@dataclass(eq=False)
class Study:
    """A study in the spool, and its schedule. Times are those of `time.monotonic`."""

    key: str
    status: Status
    last_image_at: float
    arrivals: int = 0
    """Counts its images. Work that began at another count is out of date."""
    transfers: dict[object, bool] = field(default_factory=dict)
    """The connections that are sending it, and for each whether nothing has broken meanwhile."""
    examine_at: float = math.inf
    send_at: float = math.inf
    unsent: Outcome | None = None
    attempts: int = 0
    refused: bool = False
    """Whether the destination is up and refuses its structure set."""


@dataclass(frozen=True)
class Turn:
    """A study as it was when a thread took it."""

    study: Study
    arrivals: int
    history: History
    unsent: Outcome | None

    @property
    def is_current(self) -> bool:
        """Whether no image has come since."""
        return self.arrivals == self.study.arrivals


class Studies:
    """Every study's state, behind one lock. Each change is recorded in the spool."""

    def __init__(self, spool: Spool, timing: Timing, *, sends: bool) -> None:
        self._spool, self._timing, self._sends = spool, timing, sends
        self._changed = threading.Condition()
        self._stopped = False
        self._expire_at = 0.0
        self._studies: dict[str, Study] = {}
        self._sending: dict[object, Study] = {}
        for key in spool.keys:
            study = self._studies[key] = Study(key, spool.read_status(key), time.monotonic())
            # What was to be sent is made again, to the same bytes. Senders get time to resume.
            if study.status.state != "finished":
                self._schedule(study)

    def stop(self) -> None:
        """Wake every waiting thread, and take no more images."""
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def store(self, connection: object, uids: tuple[str, str, str], image: bytes) -> None:
        """Put an image safely on disk, or raise `OSError`. `uids`: study, series, instance."""
        key = key_of(uids[0])
        with self._changed:
            if self._stopped:
                raise OSError("the listener is stopping")
            study = self._studies.get(key) or Study(key, self._spool.read_status(key), 0)
            study.arrivals += 1
            study.last_image_at = time.monotonic()
            study.unsent, study.examine_at, study.send_at = None, math.inf, math.inf
            study.refused = False
            if self._sending.get(connection) is not study:
                self.end_transfer(connection, whole=True)
                self._sending[connection], study.transfers[connection] = study, True
            path = self._spool.path_of(key, *uids[1:])
            self._make_room(lambda: self._spool.has_room(path, len(image)))
            self._studies[key] = study
            marked = Status(uids[0], finished=study.status.finished)
            if marked != study.status:
                self._spool.write_status(key, marked)
                study.status = marked
                log.info("%s receiving", key)
            self._spool.add(key, path, image)

    def note_loss(self, connection: object) -> None:
        """Record that an image was refused, so that this transfer counts as interrupted."""
        with self._changed:
            if study := self._sending.get(connection):
                study.transfers[connection] = False

    def end_transfer(self, connection: object, *, whole: bool) -> None:
        """Record that a connection has closed or moved on, and schedule its study."""
        with self._changed:
            if self._stopped or not (study := self._sending.pop(connection, None)):
                return
            whole = study.transfers.pop(connection) and whole
            if not whole:
                study.transfers = dict.fromkeys(study.transfers, False)
            if not study.transfers and study.key in self._studies:
                self._record(study, interrupted=not whole)
                self._schedule(study)
                self._changed.notify_all()

    def next_to_examine(self) -> Turn | None:
        """Wait for a study that has gone quiet. None once the service stops."""
        return self._next("examine_at")

    def next_to_send(self) -> Turn | None:
        """Wait for a structure set that is due for delivery. None once the service stops."""
        return self._next("send_at")

    def conclude(self, turn: Turn, outcome: Outcome) -> None:
        """Wait out the quiet period; then, if no image has come since, act on the outcome."""
        study = turn.study
        with self._changed:
            left = study.last_image_at + self._timing.quiet_s - time.monotonic()
            if self._changed.wait_for(lambda: self._stopped or not turn.is_current, left):
                return
            try:
                # Results that were finished stay until there are new ones. Unsent ones are void.
                if outcome.files or not study.status.finished:
                    save_folder(self._spool.results(study.key), outcome.files, kind=KIND)
            except InputError as error:
                outcome = Outcome("error", str(error))
            if outcome.state == "waiting":
                study.examine_at = study.last_image_at + self._timing.patience_s
            elif outcome.state == "error":
                study.examine_at = time.monotonic() + max(self._timing.patience_s, LONGEST_RETRY_S)
            if self._sends and "rtstruct.dcm" in outcome.files:
                study.unsent, study.send_at, study.attempts = outcome, time.monotonic(), 0
                self._report(study, "sending", outcome.message)
            else:
                finished = [*study.status.finished, *filter(None, [outcome.version])]
                self._report(study, outcome.state, outcome.message, finished=finished)
            self._changed.notify_all()

    def sent(self, turn: Turn, where: object, warning: str = "") -> None:
        """Record a delivery, with the destination's warning if it gave one."""
        assert turn.unsent and turn.unsent.version
        study = turn.study
        with self._changed:
            version = replace(turn.unsent.version, sent_at=time.time(), warning=warning)
            finished = [*study.status.finished, version]
            if warning:
                log.warning("%s was sent to %s. %s", study.key, where, warning)
            if turn.is_current:
                study.unsent, study.refused = None, False
                message = " ".join(
                    filter(None, [f"Sent to {where}.", warning, turn.unsent.message])
                )
                self._report(study, "finished", message, finished=finished)
            else:
                self._record(study, finished=finished)

    def not_sent(self, turn: Turn, cause: str, *, refused: bool = False) -> None:
        """Schedule another attempt. After a refusal they grow rarer, up to the patience."""
        study = turn.study
        with self._changed:
            if turn.is_current:
                study.refused = refused
                longest = max(self._timing.patience_s * refused, LONGEST_RETRY_S)
                pause = min(2.0 ** min(study.attempts, 20) / 2, longest)
                study.send_at, study.attempts = time.monotonic() + pause, study.attempts + 1
                self._report(study, "sending", cause + _AGAIN)

    def _schedule(self, study: Study) -> None:
        quiet = self._timing.quiet_s
        study.examine_at = study.last_image_at + max(quiet - HEAD_START_S, quiet / 4)

    def _next(self, clock: str) -> Turn | None:
        with self._changed:
            while not self._stopped:
                now = time.monotonic()
                study = min(self._studies.values(), key=lambda s: getattr(s, clock), default=None)
                if study and getattr(study, clock) <= now:
                    setattr(study, clock, math.inf)
                    patient = now < study.last_image_at + self._timing.patience_s
                    history = History(study.status.finished, study.status.interrupted, patient)
                    return Turn(study, study.arrivals, history, study.unsent)
                self._expire()
                due = getattr(study, clock) if study else math.inf
                self._changed.wait(min(due - now, _LONGEST_NAP_S))
            return None

    def _make_room(self, enough: Callable[[], bool]) -> None:
        """Delete the images of finished studies, and then of stuck ones, the oldest first."""
        while not enough():
            stuck = self._idle()
            spare = [each for each in stuck if each.status.state == "finished"] or stuck
            if not spare:
                raise OSError("the spool is full")
            oldest = max(spare, key=lambda each: self._spool.age_s(each.key))
            self._drop(oldest, "Its images were deleted to make room; send the study again.")

    def _expire(self) -> None:
        if time.monotonic() < self._expire_at:
            return
        self._expire_at = time.monotonic() + _LONGEST_NAP_S
        for study in self._idle():
            if self._spool.age_s(study.key) > self._timing.keep_s:
                self._drop(study, "Its images were deleted.")

    def _idle(self) -> list[Study]:
        """The studies that are finished, or stuck until someone acts, and not being sent."""
        return [
            study
            for study in self._studies.values()
            if (study.status.state in ("finished", "held", "error") or study.refused)
            and not study.transfers
        ]

    def _drop(self, study: Study, why: str) -> None:
        if study.status.state != "finished":
            self._report(study, "expired", f"{why} {study.status.message.removesuffix(_AGAIN)}")
        study.arrivals += 1
        self._spool.remove(study.key)
        del self._studies[study.key]

    def _report(self, study: Study, state: State, message: str, **more: Any) -> None:
        if (state, message) != (study.status.state, study.status.message):
            stuck = state in ("held", "error", "expired") or study.refused
            level = logging.WARNING if stuck else logging.INFO
            log.log(level, "%s %s: %s", study.key, state, message)
        self._record(study, state=state, message=message, **more)

    def _record(self, study: Study, **changes: Any) -> None:
        """Update a status. If it cannot be written, a restart merely repeats some work."""
        study.status = replace(study.status, **changes)
        try:
            self._spool.write_status(study.key, study.status)
        except OSError as error:
            log.error("%s: its status cannot be written (%s).", study.key, error.strerror)
