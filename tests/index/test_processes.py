"""Threads, processes and forks on one index."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from hybrid_es import HybridIndex
from hybrid_es.vectors import segments
from tests.support import PETS, run_python, verified

WRITER = """
    import sys
    from hybrid_es import HybridIndex
    name, url, folder, me = sys.argv[1:]
    with HybridIndex.open(name, url or None, folder) as index:
        for n in range(15):
            index.add([{"id": f"{me}-{n}", "text": f"heron {me} {n}"}, {"id": "shared", "text": f"stork {me} {n}"}])
            index.delete([f"{me}-{n - 5}"])
"""


def test_writes_during_searches_never_put_a_vector_under_the_wrong_id(create, url, name, tmp_path, monkeypatch):
    monkeypatch.setattr(segments, "PUBLISH_AT", 8)
    index = create(url, PETS)

    def write(me):
        for n in range(15):
            index.add([{"id": f"{me}-{n % 5}", "text": f"crane {me} {n}"}, {"id": "shared", "text": f"ibis {me} {n}"}])

    def search(pet):
        while not all(writer.done() for writer in writers):
            hit = index.search(f"{pet['title']} {pet['text']}", strict=True).hits[0]
            assert (hit.id, hit.legs["dense"].score) == (pet["id"], pytest.approx(1, abs=0.01))

    with ThreadPoolExecutor(8) as pool:
        folders = {"p": tmp_path, "q": tmp_path / "another machine" if url else tmp_path}
        writers = [pool.submit(run_python, WRITER, name, url or "", folder, me) for me, folder in folders.items()]
        writers += [pool.submit(write, me) for me in "st"]
        for job in [*writers, *[pool.submit(search, pet) for pet in PETS[:2]]]:
            job.result()
    index.sync()
    assert verified(index) == 4 + 4 * 5 + 1


def test_many_threads_share_one_tokenizer(create):
    index = create(None, PETS)
    queries = [f"cat {'word ' * (n * 9)}" for n in range(48)]
    with ThreadPoolExecutor(16) as pool:
        assert [r.hits for r in pool.map(index.search, queries)] == [index.search(query).hits for query in queries]


def test_a_child_forked_after_a_search_can_search_and_write(create, url, name, tmp_path):
    index = create(url, PETS)
    script = """
        import multiprocessing, sys
        from hybrid_es import HybridIndex
        index = HybridIndex.open(sys.argv[1], sys.argv[2] or None, sys.argv[3])
        index.search_many(["cat", "dog"])

        def work(n):
            index.add([{"id": n, "text": "owl"}])
            return index.search_many(["kitten", "puppy"], strict=True)[n].hits[0].id

        with multiprocessing.get_context("fork").Pool(2) as pool:
            print(*pool.map_async(work, [0, 1]).get(120), index.search("tax", strict=True).hits[0].id)
    """
    assert run_python(script, name, url or "", tmp_path) == "cat dog tax\n"
    index.sync()
    assert verified(index) == 6


def test_a_forked_child_can_let_go_of_its_parents_model_and_exit(dense_model, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    script = """
        import gc, os, signal, sys
        from hybrid_es.encoders.models import DenseModel
        model = DenseModel.load(sys.argv[1])
        model.query("cat")
        if not (child := os.fork()):
            signal.alarm(30)
            model = None
            gc.collect()
            sys.exit()
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(script, dense_model.ref.name) == "0\n"


def test_a_script_with_no_main_guard_and_no_close_runs_once_and_exits(tmp_path, dense_model):
    script = tmp_path / "script.py"
    script.write_text(
        "from hybrid_es import HybridIndex\n"
        f"index = HybridIndex.create('pets', data_dir={str(tmp_path)!r})\n"
        f"index.add({PETS!r})\n"
        "print(index.search('kitten').hits[0].id)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stdout, done.stderr) == (0, "cat\n", "")
    with HybridIndex.open("pets", data_dir=tmp_path) as index:
        assert len(index) == 4


def test_importing_changes_nothing_and_searching_never_loads_torch(tmp_path, dense_model):
    script = """
        import logging, os, sys, threading
        before = dict(os.environ)
        import hybrid_es
        assert not {"torch", "transformers", "sentence_transformers", "onnxruntime", "tokenizers"} & set(sys.modules)
        assert (dict(os.environ), logging.root.handlers, threading.active_count()) == (before, [], 1)
        index = hybrid_es.HybridIndex.create("a", data_dir=sys.argv[1])
        index.add([{"id": 1, "text": "owl"}])
        print(len(index.search("owl").hits), "torch" in sys.modules)
    """
    assert run_python(script, tmp_path) == "1 False\n"
