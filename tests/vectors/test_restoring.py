"""Two copies of an index that are written apart give the same sequence numbers to different documents."""

import shutil

import pytest

from hybrid_es import HybridIndex
from tests.support import PETS, ids, verified

CAT, DOG, OAK, TAX = PETS


def add(name, folder, documents):
    with HybridIndex.open(name, None, folder, follow=False) as index:
        index.add(documents)


def restore(source, target):
    shutil.rmtree(target / "embedded")
    shutil.copytree(source / "embedded", target / "embedded")


@pytest.fixture
def copies(create, name, tmp_path):
    """Both hold the cat. Then "here" got the dog and the tax, and "there" the oak and the tax."""
    here, there = tmp_path / "here", tmp_path / "there"
    create(None, [CAT], data_dir=here).close()
    shutil.copytree(here, there)
    add(name, here, [DOG, TAX])
    add(name, there, [OAK, TAX])
    return here, there


def test_the_vectors_follow_a_folder_that_was_replaced_by_another_copy(copies, name):
    here, there = copies
    restore(there, here)
    with HybridIndex.open(name, None, here, wait=False, follow=False) as index:
        assert ids(index.search("furrowed", legs=["bm25"])) == ["oak"]
        report = index.sync()
        assert (report.updated, report.encoded) == (3, 0)
        assert ids(index.search("a tall tree", legs=["dense"]))[0] == "oak"
        assert verified(index) == 3


def test_an_open_handle_notices_the_other_copy(copies, name):
    here, there = copies
    with HybridIndex.open(name, None, here, follow=False) as index:
        assert ids(index.search("strangers", legs=["bm25"])) == ["dog"]
        restore(there, here)
        assert ids(index.search("furrowed", legs=["bm25"])) == ["oak"]
        index.sync()
        assert verified(index) == 3


def test_a_write_is_not_skipped_because_the_other_copy_had_it(create, name, tmp_path):
    here, there = tmp_path / "here", tmp_path / "there"
    create(None, [DOG], data_dir=here).close()
    shutil.copytree(here, there)
    add(name, here, [CAT])
    add(name, there, [CAT | {"year": 1999}])
    restore(there, here)
    with HybridIndex.open(name, None, here, wait=False, follow=False) as index:
        assert index.add([CAT]).unchanged == 0
        assert index.get(["cat"]) == {"cat": CAT}
        index.sync()
        assert verified(index) == 2


@pytest.mark.parametrize("writes", [1, 2])
def test_an_older_backup_is_restored_and_written_to(create, name, tmp_path, writes):
    here, backup = tmp_path / "here", tmp_path / "backup"
    create(None, [CAT], data_dir=here).close()
    shutil.copytree(here, backup)
    for document in [DOG, CAT | {"text": "Rye needs a long rise."}][-writes:]:
        add(name, here, [document])
    restore(backup, here)
    with HybridIndex.open(name, None, here, wait=False, follow=False) as index:
        index.add([OAK])
        index.sync()
        assert dict(index.export()) == {"cat": CAT, "oak": OAK}
        assert verified(index) == 2


def test_a_whole_data_folder_is_copied_with_nothing_to_catch_up(copies, name, tmp_path):
    shutil.copytree(copies[0], tmp_path / "moved")
    with HybridIndex.open(name, None, tmp_path / "moved", wait=False, follow=False) as index:
        index.add([OAK])
        assert index.sync().updated == 0
        assert verified(index) == 4


def test_a_servers_new_history_is_read_afresh(create, server_url, proxy, name, tmp_path):
    """Real snapshots need a server that is set up for them, so `scripts/faults.py` restores those."""

    def restored(request, forward):
        status, reply = forward(request)
        if "/_settings" in request.path and "history.uuid" in request.path:
            for index in reply.values():
                index["settings"]["index"]["history"] = {"uuid": "restored"}
        return status, reply

    create(server_url, PETS).close()
    with HybridIndex.open(name, proxy.url, tmp_path, follow=False) as index:
        assert index.sync().updated == 0
        proxy.rule = restored
        report = index.sync()
        assert (report.updated, report.encoded, verified(index)) == (4, 0, 4)
