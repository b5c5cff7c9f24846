"""Where jobs run: on threads of this process, or on a Ray cluster."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from multiprocessing.pool import ThreadPool
from typing import Any, TypeAlias

from steadysight.scene.errors import InputError

# Gives the results in any order.
Runner: TypeAlias = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]
_MAX_THREADS = 4  # past this they mostly wait for the interpreter's lock
_MAX_PENDING = 256


@contextmanager
def on_threads(limit: int = _MAX_THREADS) -> Iterator[Runner]:
    with ThreadPool(min(os.cpu_count() or 1, limit)) as pool:
        yield pool.imap_unordered


@contextmanager
def on_ray(address: str) -> Iterator[Runner]:
    """It joins a cluster that is running, and never starts one."""
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    import ray

    joined_here = not ray.is_initialized()
    if joined_here:
        try:
            ray.init(address, log_to_driver=False, logging_level="ERROR")
        except (ConnectionError, ValueError) as error:
            raise InputError(f"no Ray cluster answers at {address} ({error})") from None
    remote = ray.remote(_call)

    def run(work: Callable[[Any], Any], jobs: Iterable[Any]) -> Iterator[Any]:
        pending: list[Any] = []
        for job in jobs:
            pending.append(remote.remote(work, job))
            if len(pending) >= _MAX_PENDING:
                ready, pending = ray.wait(pending)
                yield ray.get(ready[0])
        while pending:
            ready, pending = ray.wait(pending)
            yield ray.get(ready[0])

    try:
        yield run
    finally:
        if joined_here:
            ray.shutdown()


def _call(work: Callable[[Any], Any], job: Any) -> Any:
    return work(job)
