"""Rebuilding an index while it is in use."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hybrid_es import HybridIndex, IndexExistsError, ReadOnlyError
from tests.support import E5, PETS, eventually, ids, verified


def test_searches_and_writes_run_through_a_change_of_model(create, url, name, tmp_path):
    expected = {f"d{n}": {"id": f"d{n}", "text": f"heron number {n}"} for n in range(60)}
    index, stop, steps = create(url, [*PETS, *expected.values()]), threading.Event(), []
    other = HybridIndex.open(name, url, tmp_path / "other" if url else tmp_path)

    def write():
        for n in itertools.takewhile(lambda _: not stop.is_set(), itertools.count()):
            expected[f"d{n % 90}"] = document = {"id": f"d{n % 90}", "text": f"stork number {n}"}
            other.add([document])
            other.delete([gone := f"d{(7 * n + 3) % 90}"])
            expected.pop(gone, None)
            steps.append(n)

    def search():
        while not stop.wait(0.01):
            assert (
                ids(other.search("a kitten that purrs", strict=True, filter={"exists": {"field": "text"}}))[0] == "cat"
            )

    with other, ThreadPoolExecutor() as pool:
        jobs = [pool.submit(write), pool.submit(search)]
        try:
            eventually(lambda: steps)
            index.reindex(dense=E5)
            after = len(steps)
            eventually(lambda: len(steps) > after + 2 or jobs[0].done())
        finally:
            stop.set()
        for job in jobs:
            job.result()
        for handle in (index, other):
            handle.sync()
            assert handle.settings.dense.name == E5
            assert dict(handle.export()) == expected | {pet["id"]: pet for pet in PETS}
            assert verified(handle) == len(expected) + 4


def test_a_change_of_language_or_fields(create, url, http, name):
    index = create(url, [{"id": "a", "text": "Katzen", "note": "Hunde", "price": 1.5}])
    assert ids(index.search("Katze", legs=["bm25"])) == []
    index.reindex(language="german", text_fields=["text", "note"])
    assert ids(index.search("Katze", legs=["bm25"])) == ids(index.search("Hund", legs=["bm25"])) == ["a"]
    assert ids(index.search("Katze", filter={"range": {"price": {"gt": 1.2}}})) == ["a"]
    assert len(http("GET", f"/{name}*/_alias")) == (1 if url else 0)


def test_an_interrupted_reindex_leaves_the_index_working_and_can_be_run_again(create, url, name, http):
    index = create(url, PETS)

    def interrupt(done):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.reindex(language="german", progress=interrupt)
    index.add([{"id": "new", "text": "owl"}])
    assert (index.settings.language, verified(index)) == ("english", 5)
    if url:  # as a reindex that was killed in its last moment leaves it
        http("PUT", f"/{name}.{index.settings.generation}/_block/write")
    index.reindex(language="german")
    index.delete(["cat"])
    assert (index.settings.language, verified(index)) == ("german", 4)


def test_an_embedded_index_moves_to_a_server(create, server_url, http, name, tmp_path):
    index = create(None, PETS)
    with HybridIndex.open(name, None, tmp_path) as left_behind:
        index.reindex(url=server_url)
        with pytest.raises(ReadOnlyError, match="was moved"):
            left_behind.add([{"id": "late", "text": "lost?"}])
        with pytest.raises(IndexExistsError):
            left_behind.reindex(url=server_url)
    index.add([{"id": "new", "text": "owl"}])
    with HybridIndex.open(name, server_url, tmp_path / "replica", wait=False, follow=False) as moved:
        assert moved.sync().encoded == 0
        assert verified(moved) == 5
