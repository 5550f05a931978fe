"""The line in which work waits for a core."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from hybrid_es.core import process
from hybrid_es.core.process import cores, in_turn


@contextmanager
def stuck(count):
    """So many calls are under way, until the block ends."""
    started, done = threading.Semaphore(0), threading.Event()
    with ThreadPoolExecutor(count) as threads:
        try:
            for _ in range(count):
                threads.submit(in_turn, lambda crowded: (started.release(), done.wait(60)))
                assert started.acquire(timeout=60)
            yield
        finally:
            done.set()


def where(crowded):
    return crowded, threading.current_thread() is threading.main_thread()


def test_work_joins_the_line_only_while_every_core_is_taken(monkeypatch):
    monkeypatch.setattr(process, "_LONGEST_WAIT", 60)
    assert in_turn(where) == (False, True)
    with stuck(cores()):
        assert in_turn(where) == (True, False)
        with pytest.raises(TimeoutError, match="its own"):
            in_turn(lambda crowded: (_ for _ in ()).throw(TimeoutError("its own")))
    assert in_turn(where) == (False, True)


def test_work_leaves_a_line_that_does_not_move_and_runs_once(monkeypatch):
    calls = []
    with stuck(2 * cores()):
        monkeypatch.setattr(process, "_LONGEST_WAIT", 0.01)
        in_turn(lambda crowded: calls.append(where(crowded)))
    process.pool("turns", cores()).submit(int).result()
    assert calls == [(True, True)]
