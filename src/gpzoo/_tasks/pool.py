"""Tasks, the order in which they start, and the pools that run them in this process."""

import warnings
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from queue import SimpleQueue
from typing import Generic, TypeAlias, TypeVar

from gpzoo._core.errors import FitWarning
from gpzoo._runtime.progress import progress_of

Key = TypeVar("Key", bound=Hashable)
Result = TypeVar("Result")

Pending: TypeAlias = Callable[[], Result | Exception]
"""Fetches the result of a task that has ended, or the error with which it did."""


@dataclass(frozen=True)
class Task(Generic[Result]):
    """A piece of work that cloudpickle can send to another process.

    Attributes:
        call: The work. It takes no argument, or with `after` the result of that task.
        after: The key of a task that must end first.
        priority: Tasks with a higher one start first. Among equals, the order in which they are given decides.
        program: Tasks with the same one share compiled code, so a worker that has run one goes on to the others.
    """

    call: Callable[..., Result]
    after: Hashable = None
    priority: int = 0
    program: Hashable = None


class Pool(ExitStack):
    """Somewhere to run tasks. Leaving its `with` block, or `close`, ends its workers and whatever they are running."""

    shares_process = False
    """Whether tasks run side by side in one process, so that none can tell its own CPU time."""

    def start_early(self) -> None:
        """Start any workers that can get ready while the caller is still preparing the tasks."""

    def for_light_tasks(self) -> "Pool":
        """Return the pool for tasks that need little memory and one core each. It is closed with this one."""
        return self

    def _reserve(self, tasks: int) -> int:
        """Get ready for so many tasks, and return how many may be running at once."""
        raise NotImplementedError

    def _start(
        self, slot: int, call: Callable[[], Result], priority: int, ended: Callable[[], None]
    ) -> Pending[Result]:
        """Start a call in a free slot, and have `ended` called, in any thread, once its result can be fetched."""
        raise NotImplementedError

    def map(
        self,
        tasks: Mapping[Key, Task[Result]],
        failed: Callable[[Key, Exception], Result],
        *,
        label: str = "",
        unit: str = "task",
        progress: bool = False,
        done: int = 0,
    ) -> Iterator[tuple[Key, Result]]:
        """Send the first tasks to the workers at once, and return each key and result in the order in which they end.

        Args:
            tasks: The tasks, by key.
            failed: Gives the result of a task that raised an error or whose worker died. The other tasks go on.
            label: The name of the work, for the progress.
            unit: The noun for one task, for the progress.
            progress: Whether to show progress on standard error.
            done: The number of tasks that an earlier run has finished, which the progress counts too.

        Raises:
            InputError: If a worker has other code than this process.
        """
        queue = _Queue(tasks)
        idle = deque(range(self._reserve(len(tasks))))
        running: dict[int, tuple[Key, Pending[Result] | Exception]] = {}
        ended: SimpleQueue[int] = SimpleQueue()

        def feed() -> None:
            while idle and queue.ready:
                slot = idle.popleft()
                key, call = queue.take(slot)
                try:
                    running[slot] = key, self._start(slot, call, tasks[key].priority, partial(ended.put, slot))
                except Exception as error:  # Such as a user's model that cannot be pickled.
                    running[slot] = key, error
                    ended.put(slot)

        def results() -> Iterator[tuple[Key, Result]]:
            with progress_of(label, done + len(tasks), unit, progress, done) as advance:
                while running:
                    slot = ended.get()
                    key, fetch = running.pop(slot)
                    found = fetch if isinstance(fetch, Exception) else fetch()
                    result = failed(key, found) if isinstance(found, Exception) else found
                    queue.release(key, result)
                    idle.appendleft(slot)
                    feed()
                    advance(1)
                    yield key, result

        feed()
        return results()


class _Queue(Generic[Key, Result]):
    """The tasks that have not started. Those that are `ready` are grouped by their priority and program."""

    def __init__(self, tasks: Mapping[Key, Task[Result]]) -> None:
        self.ready: dict[tuple[int, Hashable], deque[tuple[Key, Callable[[], Result]]]] = defaultdict(deque)
        self._waiting: dict[Hashable, dict[Key, Task[Result]]] = defaultdict(dict)
        self._last_programs: dict[int, Hashable] = {}
        for key, task in tasks.items():
            self._waiting[task.after][key] = task
        self.release(None)

    def release(self, after: Hashable, *result: Result) -> None:
        """Make ready the tasks that waited for this one's result."""
        for key, task in self._waiting.pop(after, {}).items():
            self.ready[task.priority, task.program].append((key, partial(task.call, *result)))

    def take(self, slot: int) -> tuple[Key, Callable[[], Result]]:
        """Remove the next task. A worker keeps to what it has compiled, and otherwise takes what no other one has."""
        own, taken = self._last_programs.get(slot), set(self._last_programs.values())
        group = max(self.ready, key=lambda group: (group[0], group[1] == own, group[1] not in taken))
        self._last_programs[slot] = group[1]
        task = self.ready[group].popleft()
        if not self.ready[group]:
            del self.ready[group]
        return task


def _attempt(call: Callable[[], Result]) -> Result | Exception:
    try:
        return call()
    except Exception as error:
        return error


class InProcess(Pool):
    """This thread, which runs each task when its result is asked for."""

    def for_light_tasks(self) -> Pool:
        from gpzoo._runtime.threads import thread_count

        # One task computes while the other runs Python.
        return self.enter_context(Threads(2)) if thread_count() > 1 else self

    def _reserve(self, tasks: int) -> int:
        return 1

    def _start(
        self, slot: int, call: Callable[[], Result], priority: int, ended: Callable[[], None]
    ) -> Pending[Result]:
        ended()
        return partial(_attempt, call)


class Threads(Pool):
    """Threads of this process. They silence `FitWarning`, so a task keeps those warnings in its result."""

    shares_process = True

    def __init__(self, size: int) -> None:
        from gpzoo._runtime.threads import team

        super().__init__()
        # The warning filters belong to the whole process, so only this thread can be sure to restore them.
        self.enter_context(warnings.catch_warnings(action="ignore", category=FitWarning))
        self._size = size
        self._submit = self.enter_context(team(size))

    def _reserve(self, tasks: int) -> int:
        return self._size

    def _start(
        self, slot: int, call: Callable[[], Result], priority: int, ended: Callable[[], None]
    ) -> Pending[Result]:
        future = self._submit(slot, _attempt, call)
        future.add_done_callback(lambda _: ended())
        return future.result
