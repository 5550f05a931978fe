"""Threads that belong to one process, and are made anew in a forked child."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _pool(pid: int, name: str, size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix=f"hybrid_es-{name}")


def pool(name: str, size: int) -> ThreadPoolExecutor:
    return _pool(os.getpid(), name, size)


def on_every_core(name: str, function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Maps in order. Each kind of work has its own threads, so that a search never queues behind indexing."""
    if len(items) < 2:
        return [function(item) for item in items]
    step = min(8, max(1, len(items) // (8 * cores())))
    chunks = (items[start : start + step] for start in range(0, len(items), step))
    done = pool(name, cores()).map(lambda chunk: [function(item) for item in chunk], chunks)
    return [result for chunk in done for result in chunk]
