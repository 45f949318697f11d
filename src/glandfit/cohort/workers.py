"""Where the tasks of a cohort run: on this machine's cores, or on a Dask cluster.

Either way a task runs in a helper process of `glandfit.processes`. Dask only carries it there, so
both give the same results, and a crash in native code never takes a Dask worker with it.
"""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TypeVar

from glandfit.errors import InputError
from glandfit.parallel import cores
from glandfit.processes import Answers, Processes, WorkerDiedError, pack, unpack

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")


@dataclass(frozen=True)
class Workers:
    """`work` must be a module's function or a `partial` of one, and paths must be absolute."""

    _run: Callable[[Iterable[bytes]], Answers]
    threads: int = 1
    """The cores that one task may use."""

    def each(
        self, work: Callable[[Item], Outcome], items: Iterable[Item]
    ) -> Iterator[tuple[int, Outcome | Exception]]:
        """Each item's index and its outcome or error, in the order in which they finish."""
        for index, answer in self._run(pack(work, item) for item in items):
            try:
                outcome = unpack(answer)
            except Exception as error:
                outcome = error
            yield index, outcome

    def map(
        self,
        work: Callable[[Item], Outcome],
        items: Iterable[Item],
        done: Callable[[int], object] = lambda count: None,
    ) -> list[Outcome]:
        """The outcomes in order; the first error is raised. `done` hears how many are finished."""
        outcomes = {}
        for index, outcome in self.each(work, items):
            if isinstance(outcome, WorkerDiedError):
                raise InputError(f"A task could not be finished. {outcome}") from outcome
            if isinstance(outcome, Exception):
                raise outcome
            outcomes[index] = outcome
            done(len(outcomes))
        return [outcomes[index] for index in range(len(outcomes))]


def workers(
    jobs: int | None = None, scheduler: str | None = None, *, tasks: int | None = None
) -> AbstractContextManager[Workers]:
    """`jobs` cores of this machine, all by default, or the cluster of a Dask scheduler.

    If there will be fewer `tasks` than local cores, the tasks share out the rest as threads.
    """
    if scheduler is None:
        if jobs is not None and jobs < 1:
            raise InputError(f"{jobs} is no number of jobs. Give 1 or more.")
        jobs = jobs or cores()
        count = min(jobs, tasks or jobs)
        return _local(count, max(1, min(jobs, cores()) // count))
    if jobs is not None:
        raise InputError("Give --jobs or --scheduler, not both. A cluster has its own cores.")
    if not find_spec("distributed"):
        raise InputError("--scheduler needs Dask. Install glandfit with its `cluster` extra.")
    return _cluster(scheduler)


@contextmanager
def _local(count: int, threads: int) -> Iterator[Workers]:
    processes, callers = Processes(threads), ThreadPoolExecutor(count)

    def run(tasks: Iterable[bytes]) -> Answers:
        indices = {callers.submit(processes.answer, task): i for i, task in enumerate(tasks)}
        for future in as_completed(indices):
            yield indices.pop(future), future.result()

    try:
        yield Workers(run, threads)
    finally:
        processes.close()
        callers.shutdown(cancel_futures=True)
        processes.rest()


@contextmanager
def _cluster(address: str) -> Iterator[Workers]:
    from glandfit.cohort.workers_dask import connected

    with connected(address) as run:
        yield Workers(run)
