"""The running service: one thread examines studies, one delivers, and each caller has its own."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from glandfit.errors import InputError
from glandfit.io.files import PathLike
from glandfit.listener.examination import Outcome, examine, prepare
from glandfit.listener.peers import Destination, Tls, callers_for, checked_title
from glandfit.listener.receiver import Receiver
from glandfit.listener.sender import DeliveryError, RefusalError, Sender
from glandfit.listener.spool import Spool
from glandfit.listener.studies import Studies, Timing, Turn, log
from glandfit.measures.margins import Margin
from glandfit.parallel import cores
from glandfit.pipeline.segment.job import Job, sentence_for
from glandfit.processes import Processes


class Listener:
    """A running DICOM service. Stop it with `stop`, or by leaving its `with` block.

    Attributes:
        port: The TCP port on which it listens.

    Example:
        >>> listener = glandfit.listen("received", port=0)
        >>> listener.stop()
    """

    def __init__(self, port: int, running: ExitStack) -> None:
        self.port = port
        self._running = running

    def __repr__(self) -> str:
        return f"<Listener on port {self.port}>"

    def stop(self) -> None:
        """Stop the service. The next one in the same folder takes up any unfinished study."""
        self._running.close()

    def __enter__(self) -> Listener:
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()


def listen(
    output: PathLike,
    *,
    send_to: str | None = None,
    host: str = "127.0.0.1",
    port: int = 11112,
    title: str = "GLANDFIT",
    allow: Sequence[str] | str = (),
    quiet_s: float = 30.0,
    patience_s: float = 600.0,
    spool_gb: float = 20.0,
    keep_days: float = 7.0,
    tls_cert: PathLike | None = None,
    tls_key: PathLike | None = None,
    tls_ca: PathLike | None = None,
    send_tls: bool = False,
    method: str | None = None,
    model: PathLike | None = None,
    series: str | int | None = None,
    margins: Sequence[str | Margin] | str = (),
    name: str | None = None,
) -> Listener:
    """Start receiving studies over DICOM, and return at once. It logs to `glandfit.listener`.

    Args:
        output: For the spool, and a folder of results for each study.
        send_to: Where structure sets go, as `TITLE@HOST:PORT`. Without it they are only saved.
        host, port, title: Of this service. Port 0 takes a free one, which `Listener.port` tells.
        allow: Callers, as `TITLE@ADDRESS`. Needed on any `host` but loopback.
        quiet_s: Seconds without a new image after which a study is taken to be complete.
        patience_s: The same, for a series that may still lack images.
        spool_gb, keep_days: The most that is kept of received images, and for how long.
        tls_cert, tls_key: With these, callers must use TLS.
        tls_ca: The authority behind the callers' certificates, and the destination's.
        send_tls: Use TLS to the destination.
        method, model, series, margins, name: As for `segment`.

    Returns:
        The service, which runs on threads of its own until it is stopped.

    Raises:
        InputError: An option is refused, or the port or the folder is taken.

    Example:
        >>> with glandfit.listen("received", port=0) as listener:
        ...     listener.port > 0
        True
    """
    amounts = {"quiet period": quiet_s, "patience": patience_s, "spool's limit": spool_gb}
    for what, amount in (amounts | {"time to keep images": keep_days}).items():
        if not 0 < amount < math.inf:
            raise InputError(f"The {what} is {amount:g}. Give a number above 0.")
    if not 0 <= port < 1 << 16:
        raise InputError(f"There is no port {port}. Give one up to 65535.")
    if tls_cert is None and (tls_key is not None or (tls_ca is not None and not send_tls)):
        raise InputError("Without --tls-cert, callers would not use TLS. Give that too.")
    if send_tls and send_to is None:
        raise InputError("--send-tls needs a destination. Give --send-to.")
    title, callers = checked_title(title), callers_for(host, allow)
    tls = Tls(tls_cert, tls_key, tls_ca)
    for_callers, sender = tls.for_callers(), None
    if send_to is not None:
        for_destination = tls.for_destination() if send_tls else None
        sender = Sender(title, Destination.parse(send_to, for_destination))
    job = Job.checked(method, model, series, margins, name)

    with ExitStack() as running:
        spool = Spool(Path(output).expanduser().absolute(), round(spool_gb * 1e9))
        running.callback(spool.close)
        timing = Timing(quiet_s, patience_s, keep_days * 86_400)
        studies = Studies(spool, timing, sends=sender is not None)
        receiver = Receiver(studies, (host, port), title, callers, for_callers)
        running.callback(receiver.stop)
        log.info("Listening as %s on %s, port %d.", title, host, receiver.port)
        processes = Processes(min(cores(), 8))
        running.callback(processes.rest)
        running.callback(_started(lambda: _examine_all(studies, spool, job, processes)).join)
        running.callback(processes.close)
        if sender is not None:
            running.callback(_started(lambda: _send_all(studies, sender)).join)
            running.callback(sender.stop)
        running.callback(studies.stop)
        return Listener(receiver.port, running.pop_all())


def _started(loop: Callable[[], None]) -> threading.Thread:
    thread = threading.Thread(target=loop, daemon=True)
    thread.start()
    return thread


def _examine_all(studies: Studies, spool: Spool, job: Job, processes: Processes) -> None:
    with suppress(Exception):  # The first study meets the same error, and reports it.
        processes.call(prepare, job)
    while turn := studies.next_to_examine():
        try:
            outcome = processes.call(examine, job, spool.images(turn.study.key), turn.history)
        except Exception as error:
            outcome = Outcome("error", sentence_for(error))
        studies.conclude(turn, outcome)


def _send_all(studies: Studies, sender: Sender) -> None:
    while turn := studies.next_to_send():
        try:
            warning = _send(turn, sender)
        except Exception as error:
            cause = str(error) if isinstance(error, DeliveryError) else sentence_for(error)
            studies.not_sent(turn, cause, refused=isinstance(error, RefusalError))
        else:
            studies.sent(turn, sender.destination, warning)


def _send(turn: Turn, sender: Sender) -> str:
    assert turn.unsent
    return sender.send(turn.unsent.files["rtstruct.dcm"], lambda: turn.is_current)
