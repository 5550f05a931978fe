"""Threads that belong to one process, and are made anew in a forked child."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_LONGEST_WAIT = 1.0  # seconds in line


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(pid: int, name: str, size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix=f"hybrid_es-{name}")


def pool(name: str, size: int) -> ThreadPoolExecutor:
    return _pool(os.getpid(), name, size)


@cache
def _under_way(pid: int) -> list[None]:
    return []


def in_turn(work: Callable[[bool], R]) -> R:
    """While every core is taken, `work` waits in line: more threads would only fight over the interpreter.

    It is told whether it had to. It leaves a line that does not move, so slow work ahead cannot hold it up for long.
    """
    under_way = _under_way(os.getpid())
    under_way.append(None)
    try:
        if crowded := len(under_way) > cores():
            turn = pool("turns", cores()).submit(work, crowded)
            with suppress(TimeoutError):
                turn.exception(_LONGEST_WAIT)
            if not turn.cancel():
                return turn.result()
        return work(crowded)
    finally:
        under_way.pop()


def ahead(items: Iterator[T], count: int = 4) -> Iterator[T]:
    """The same items, none of them None, made by another thread while the caller works on those before."""
    maker = ThreadPoolExecutor(1, "hybrid_es-ahead")
    try:
        coming = deque(maker.submit(next, items, None) for _ in range(count))
        while (item := coming.popleft().result()) is not None:
            coming.append(maker.submit(next, items, None))
            yield item
    finally:
        maker.shutdown(wait=False, cancel_futures=True)


def on_every_core(name: str, function: Callable[[T], R], items: Sequence[T], *, waits: bool = False) -> list[R]:
    """Maps in order. Each kind of work has its own threads, so that a search never queues behind indexing.

    Work that `waits` for a server gets a few more threads than there are cores.
    """
    if len(items) < 2:
        return [function(item) for item in items]
    threads = cores() + 6 * waits
    step = min(8, max(1, len(items) // (8 * threads)))
    chunks = (items[start : start + step] for start in range(0, len(items), step))
    done = pool(name, threads).map(lambda chunk: [function(item) for item in chunk], chunks)
    return [result for chunk in done for result in chunk]
