"""Helper processes, so that a crash in native code costs one task and not the program.

They are plain subprocesses. Those of `multiprocessing` would run the caller's script again, cannot
be started by a Dask worker, and outlive a parent that is killed. As in any process pool, tasks
and answers are pickled on private pipes; nothing pickled is stored, or read from a file.
"""

import gc
import os
import pickle
import queue
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any, TypeVar

Outcome = TypeVar("Outcome")
Answers = Iterator[tuple[int, bytes]]
"""As each of many tasks ends: its index and its answer."""

ATTEMPTS = 2
"""A task whose process dies is tried again, since the cause may have lain outside it."""

_THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "OPENCV_FOR_THREADS_NUM",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS",
)
# Ctrl-C reaches the whole process group, and is for the parent to act on.
_MAIN = (
    "import signal; signal.signal(signal.SIGINT, signal.SIG_IGN); "
    "from glandfit.processes import serve; serve()"
)


class WorkerDiedError(RuntimeError):
    """A task took its process with it, each time that it was tried."""


class Processes:
    """As many processes as there are threads that call at once. Each is kept for the next call."""

    def __init__(self, threads: int = 1) -> None:
        """`threads` is what each process may use in its numerical libraries."""
        self._variables = dict.fromkeys(_THREAD_VARIABLES, str(threads))
        self._lock = threading.Lock()
        self._idle: list[subprocess.Popen[bytes]] = []
        self._busy: set[subprocess.Popen[bytes]] = set()
        self._closed = False

    def call(self, work: Callable[..., Outcome], *arguments: Any) -> Outcome:
        """`work(*arguments)` in a helper process. `work` must be importable there."""
        return unpack(self.answer(pack(work, *arguments)))

    def answer(self, task: bytes) -> bytes:
        """From what `pack` gives to what `unpack` takes, without importing the task's modules."""
        for _ in range(ATTEMPTS):
            if (process := self._take()) is None:
                return failure(WorkerDiedError("Its worker was stopped."))
            assert process.stdin and process.stdout
            try:
                _send(process.stdin, task)
                answer = _receive(process.stdout)
            except (EOFError, OSError):
                with self._lock:
                    self._busy.remove(process)
                _end(process)
                continue
            with self._lock:
                self._busy.remove(process)
                self._idle.append(process)
            return answer
        cause = "A file may be damaged, or memory may be short."
        return failure(WorkerDiedError(f"Its worker died {ATTEMPTS} times. {cause}"))

    def rest(self) -> None:
        """End the processes that have nothing to do."""
        with self._lock:
            idle, self._idle = self._idle, []
        for process in idle:
            _end(process)

    def close(self) -> None:
        """End every process. Calls that are under way raise `WorkerDiedError`."""
        with self._lock:
            self._closed = True
            for process in self._busy:
                process.kill()
        self.rest()

    def _take(self) -> subprocess.Popen[bytes] | None:
        with self._lock:
            if self._closed:
                return None
            # One that died while idle would use up an attempt of a task that it never saw.
            while self._idle and self._idle[-1].poll() is not None:
                _end(self._idle.pop())
            process = self._idle.pop() if self._idle else self._start()
            self._busy.add(process)
            return process

    def _start(self) -> subprocess.Popen[bytes]:
        return subprocess.Popen(
            [sys.executable, "-P", "-c", _MAIN],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, **self._variables, "PYTHONPATH": os.pathsep.join(sys.path)},
        )


def pack(work: Callable[..., Any], *arguments: Any) -> bytes:
    return pickle.dumps((work, arguments))


def failure(error: Exception) -> bytes:
    """The answer of a task that raised an error."""
    return pickle.dumps((None, error))


def unpack(answer: bytes) -> Any:
    """What the task returned, or else raise what it raised."""
    outcome, error = pickle.loads(answer)
    if error is not None:
        raise error
    return outcome


def serve() -> None:
    """The life of a helper process, which ends the moment that its parent does."""
    # Most objects are the libraries' own, and searching them for garbage is a tenth of a task.
    gc.set_threshold(200_000)
    requests, answers = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    # Libraries must not find the pipes where they expect a terminal.
    nothing = os.open(os.devnull, os.O_RDWR)
    os.dup2(nothing, 0)
    os.dup2(nothing, 1)
    tasks: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def watch() -> None:
        try:
            while True:
                tasks.put(_receive(requests))
        finally:
            os._exit(1)

    threading.Thread(target=watch, daemon=True).start()
    with suppress(BrokenPipeError):
        while True:
            _send(answers, _performed(tasks.get()))
    os._exit(1)


def _performed(task: bytes) -> bytes:
    try:
        work, arguments = pickle.loads(task)
        return pickle.dumps((work(*arguments), None))
    except Exception as error:
        error.add_note(f"In a helper process:\n{traceback.format_exc()}")
        return failure(error)


def _send(pipe: IO[bytes], message: bytes) -> None:
    pipe.write(len(message).to_bytes(8))
    pipe.write(message)
    pipe.flush()


def _receive(pipe: IO[bytes]) -> bytes:
    size = int.from_bytes(pipe.read(8))
    message = pipe.read(size)
    if not size or len(message) < size:
        raise EOFError
    return message


def _end(process: subprocess.Popen[bytes]) -> None:
    """Kill it, close its pipes and wait for it."""
    with suppress(OSError), process:
        process.kill()
