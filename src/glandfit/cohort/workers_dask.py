"""Carrying tasks to the workers of a Dask scheduler. Every machine there imports this module."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import partial

from distributed import Client, Future, KilledWorker, as_completed

from glandfit.errors import InputError
from glandfit.processes import Answers, Processes, WorkerDiedError, failure
from glandfit.version import __version__

CONNECT_S = 10

_processes = Processes()
"""On a Dask worker: one helper process for each of its threads."""


@contextmanager
def connected(address: str) -> Iterator[Callable[[Iterable[bytes]], Answers]]:
    if not address.strip():
        raise InputError("The scheduler's address is empty. Write it like tcp://HOST:8786.")
    try:
        client = Client(address, timeout=CONNECT_S, set_as_default=False)
    except (OSError, TypeError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address}. Check that it runs, and write its address "
            "like tcp://HOST:8786."
        ) from error
    with client:
        try:
            yield partial(_run, client, address)
        finally:
            if client.status == "running":
                with suppress(OSError):
                    client.run(_rest, on_error="ignore")


def _run(client: Client, address: str, tasks: Iterable[bytes]) -> Answers:
    indices = {
        client.submit(_answer, task, __version__, pure=False): index
        for index, task in enumerate(tasks)
    }
    for future in as_completed(list(indices), loop=client.loop):
        yield indices.pop(future), _fetched(future, address)
        future.release()


def _fetched(future: Future[bytes], address: str) -> bytes:
    """A task's own errors are inside its answer, so all but a death are the cluster's."""
    try:
        return future.result()
    except KilledWorker:
        return failure(WorkerDiedError("Every Dask worker that took it died. Run it again."))
    except (CancelledError, OSError) as error:
        raise InputError(f"The scheduler at {address} was lost. Start it and run again.") from error
    except (ImportError, RuntimeError) as error:
        raise InputError(
            f"The cluster at {address} cannot run glandfit. Start its scheduler and workers from "
            f"an environment with glandfit {__version__} and this version of Dask."
        ) from error


def _answer(task: bytes, version: str) -> bytes:
    if version != __version__:
        raise InputError(f"A Dask worker has glandfit {__version__}. Install {version} there too.")
    return _processes.answer(task)


def _rest() -> None:
    _processes.rest()
