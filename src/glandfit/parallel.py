"""Work shared among cores, and how long jobs tell their caller where they are."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

Progress = Callable[[str, int, int], None]
"""Called with the name of a stage, the steps done and the steps in all."""


def silent(stage: str, done: int, total: int) -> None:
    """The `Progress` that shows nothing."""


def cores() -> int:
    """The cores that this process may use, which under a scheduler is not all of the machine's."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def beside(work: Callable[[], Outcome], meanwhile: Callable[[], object]) -> Outcome:
    """The outcome of `work`, during which `meanwhile` runs on a thread of its own."""
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(meanwhile)
        outcome = work()
        other.result()
    return outcome


def thread_map(
    work: Callable[[Item], Outcome], items: Iterable[Item], jobs: int | None = None
) -> list[Outcome]:
    """`work` on each item, in order, on `jobs` threads that each get one thread of BLAS."""
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), ThreadPoolExecutor(jobs or cores()) as pool:
        return list(pool.map(work, items))
