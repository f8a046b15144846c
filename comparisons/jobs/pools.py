"""Where jobs run: a set of slots, each with one job at a time."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Protocol

from exactpost.comparisons.jobs.environment import environment
from exactpost.comparisons.jobs.job import Outcome
from exactpost.comparisons.jobs.worker import Worker

#: Is given a function that returns the outcome, or raises what went wrong with the pool itself.
Notify = Callable[[Callable[[], Outcome]], None]


class Pool(Protocol):
    def environment(self) -> Mapping[str, str]: ...
    def slots(self) -> Sequence[Hashable]: ...
    def submit(self, slot: Hashable, key: str, pickled_work: bytes, notify: Notify) -> None: ...
    def close(self) -> None: ...


class LocalPool:
    """Processes start with their first job."""

    def __init__(self, workers: int, timeout: float | None) -> None:
        self._workers: dict[Hashable, Worker] = {slot: Worker() for slot in range(workers)}
        self._waiters = ThreadPoolExecutor(workers)
        self._timeout = timeout

    def environment(self) -> Mapping[str, str]:
        return environment()

    def slots(self) -> Sequence[Hashable]:
        return list(self._workers)

    def submit(self, slot: Hashable, key: str, pickled_work: bytes, notify: Notify) -> None:
        future = self._waiters.submit(self._workers[slot].run, key, pickled_work, self._timeout)
        future.add_done_callback(lambda done: notify(done.result))

    def close(self) -> None:
        for worker in self._workers.values():
            worker.close()
        self._waiters.shutdown()
