"""The local vectors are a cache: whatever happens to them, they are rebuilt from the engine."""

import random
import shutil

import numpy as np
import pytest

from hybrid_es import EngineError, HybridIndex
from hybrid_es.encoders.models import DenseModel
from hybrid_es.vectors import follower, segment, segments
from tests.support import PETS, ids, verified


def garble(path):
    path.write_bytes(random.Random(0).randbytes(path.stat().st_size))


def truncate(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def flip_a_byte(path):
    data = bytearray(path.read_bytes())
    data[-5] ^= 0x55
    path.write_bytes(data)


@pytest.fixture
def closed(create, url, monkeypatch):
    monkeypatch.setattr(segments, "PUBLISH_AT", 2)
    create(url, PETS).close()
    monkeypatch.setattr(DenseModel, "documents", lambda *_: pytest.fail("a document was encoded again"))


@pytest.mark.parametrize("pattern", ["*.faiss", "vectors.npy", "catalogue.sqlite"])
def test_a_damaged_file_is_noticed_and_rebuilt_without_encoding(closed, url, name, tmp_path, pattern):
    for damage in (garble, truncate, flip_a_byte, lambda path: path.unlink()):
        [path] = (tmp_path / "vectors").rglob(pattern)
        damage(path)
        with HybridIndex.open(name, url, tmp_path) as index:
            assert ids(index.search("kitten", strict=True))[0] == "cat"
            assert verified(index) == 4
            index.sync()


def test_a_folder_lost_under_an_open_handle_is_rebuilt_without_encoding(closed, url, name, tmp_path):
    with HybridIndex.open(name, url, tmp_path, follow=False) as index:
        shutil.rmtree(tmp_path / "vectors")
        index.sync()
        assert verified(index) == 4


def test_a_replica_that_is_far_behind_fills_in_bulk_and_resumes(create, url, name, tmp_path, monkeypatch):
    writer = create(url, [{"id": n, "text": f"heron {n % 7}"} for n in range(5000)], follow=False)
    writer.delete(range(0, 5000, 9))
    engine = type(writer._live.current.engine)
    writer.close()
    shutil.rmtree(tmp_path / "vectors")
    read, pages = engine.records, []

    def records(*arguments):
        if len(pages) == 6:
            pages.append([])
            raise EngineError("cut off")
        pages.append(read(*arguments))
        return pages[-1]

    monkeypatch.setattr(engine, "records", records)
    monkeypatch.setattr(follower, "_COMMIT_BYTES", 600_000)
    with HybridIndex.open(name, url, tmp_path, wait=False, follow=False) as replica:
        with pytest.raises(EngineError, match="cut off"):
            replica.sync()
        report = replica.sync()
        assert (0 < report.updated < 4000, report.encoded) == (True, 0)
        assert verified(replica) == 4444


def test_a_small_write_leaves_the_large_segment_alone_and_deletions_are_reclaimed(create, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "PUBLISH_AT", 4)
    index = create(None, [{"id": n, "text": f"heron {n}"} for n in range(200)], follow=False)
    [large] = tmp_path.rglob("vectors.npy")
    size = large.stat().st_size
    index.add(PETS)
    index.sync()
    assert large.exists()
    index.delete(range(150))
    index.sync()
    assert sum(path.stat().st_size for path in tmp_path.rglob("vectors.npy")) < size / 3
    assert verified(index) == 54


def test_verify_allows_for_a_large_segments_rounding_and_for_no_more(create, monkeypatch):
    monkeypatch.setattr(segments, "PUBLISH_AT", 2)
    monkeypatch.setattr(segment, "HALVES_UP_TO", 2)
    index = create(None, PETS, follow=False)
    assert verified(index) == 4
    [large] = index._live.current.segments.view().segments
    large._arrays["vectors_scales"] = large._arrays["vectors_scales"] * np.float32([1, 1.02, 1, 1])
    assert index.status(verify=True).differences == ["'dog' has the wrong vectors"]
