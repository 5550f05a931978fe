"""The contract for writing and reading documents, on both engines."""

import datetime
import threading

import numpy as np
import pandas as pd
import pytest

from hybrid_es import AddError, HybridError, HybridIndex, IndexExistsError, IndexNotFoundError, InputError
from hybrid_es.encoders.models import DenseModel
from hybrid_es.index import writing
from tests.support import PETS, ids, verified


def test_a_handle_reads_its_own_writes(create, url):
    index = create(url, follow=False)
    report = index.add(iter(PETS))
    assert (report.added, report.encoded, report.failed, len(index)) == (4, 4, 0, 4)
    assert index.get(["dog", "absent", "cat"]) == {"dog": PETS[1], "cat": PETS[0]}
    assert ids(index.search("kitten", legs=["dense"]))[0] == "cat"
    assert index.delete(["cat", "absent"]) == 1
    assert "cat" not in ids(index.search("cat"))
    assert verified(index) == 3


def test_the_latest_version_of_an_id_is_the_only_one_in_every_leg(create, url):
    index = create(url, [{"id": "a", "text": "violin", "old": 1}, {"id": "a", "text": "tractor", "old": 2}])
    assert index.get(["a"])["a"]["text"] == "tractor"
    index.delete(["a"])
    index.add([{"id": "a", "text": "glacier"}])
    assert index.get(["a"]) == {"a": {"id": "a", "text": "glacier"}}
    assert ids(index.search("violin tractor", legs=["bm25"])) == []
    [hit] = index.search("glacier").hits
    assert hit.legs["dense"].score == pytest.approx(1, abs=0.01)
    assert verified(index) == 1


def test_two_ids_with_one_text_are_two_hits_and_one_encoding(create, url):
    index = create(url)
    assert index.add([{"id": id, "text": "a red kite"} for id in "ba"]).encoded == 1
    for leg in ("bm25", "dense"):
        assert ids(index.search("kite", legs=[leg])) == ["a", "b"]


def test_adding_again_encodes_and_writes_only_what_changed(create, url):
    index = create(url, PETS)
    report = index.add([PETS[0], {**PETS[1], "year": 1999}, {**PETS[2], "text": "Acorns."}])
    assert (report.added, report.unchanged, report.encoded) == (3, 1, 1)
    assert index.get(["dog"])["dog"]["year"] == 1999


def test_failures_are_named_and_the_rest_is_stored(create, url):
    index = create(url)
    deep = {}
    for _ in range(30):
        deep = {"x": deep}
    bad = {
        "no 'id'": {"text": "t"},
        "it has: id, body": {"id": "nofield", "body": "t"},
        "must be a dict": "text",
        "reserved": {"id": "ours", "text": "t", "hybrid_es": 1},
        "non-empty string or an integer": {"id": 1.5, "text": "t"},
        "longer than 512": {"id": "x" * 600, "text": "t"},
        "JSON": {"id": "object", "text": "t", "value": object()},
        "nested more than": {"id": "deep", "text": "t", "value": deep},
        "larger than": {"id": "huge", "text": "x" * 20_000_001},
    }
    with pytest.raises(AddError, match="'nofield'") as raised:
        index.add([PETS[0], *bad.values(), PETS[1]])
    assert (raised.value.report.added, raised.value.report.failed) == (2, len(bad))
    for position, (cause, failure) in enumerate(zip(bad, raised.value.failures, strict=True), 1):
        assert cause in failure.reason
        assert failure.position == position
    assert verified(index) == 2


def test_what_an_iterable_gave_before_it_failed_is_stored(create, url):
    def documents():
        yield PETS[0]
        raise KeyError("mine")

    index = create(url)
    with pytest.raises(KeyError, match="mine"):
        index.add(documents())
    assert list(index.get(["cat"])) == ["cat"]


def test_values_come_back_as_json_has_them(create, url):
    day = datetime.date(2024, 2, 29)
    index = create(url, [{"id": np.int64(7), "text": "t", "day": day, "size": np.float32(1.5), "tags": ("a", "b")}])
    assert index.get([7]) == {"7": {"id": 7, "text": "t", "day": "2024-02-29", "size": 1.5, "tags": ["a", "b"]}}


def test_odd_ids_survive(create, url):
    odd = ["007", "a/b?c#d", "ü 東京", "*", "_all", "a,b", '"']
    index = create(url, [{"id": id, "text": "owl"} for id in odd])
    assert ids(index.search("owl")) == sorted(odd)
    assert index.delete(["*", "_all"]) == 2
    assert len(index) == 5


def test_a_blank_text_is_stored_without_a_vector(create, url):
    index = create(url, [{"id": "blank", "text": " "}, {"id": "null", "text": None}, PETS[0]])
    assert (verified(index), index.status().vectors) == (3, 1)
    assert ids(index.search("anything")) == ["cat"]


def test_fields_may_be_paths_and_lists_and_the_id_any_field(create, url):
    document = {"_id": "p", "about": {"name": "Heron", "notes": ["wades", "eats fish"]}}
    index = create(url, [document], id_field="_id", text_fields=["about.name^2", "about.notes"])
    [hit] = index.search("fish").hits
    assert (hit.id, hit.document, set(hit.legs)) == ("p", document, {"bm25", "dense"})


def test_a_data_frame_is_a_source_of_documents(create):
    index = create(None, pd.DataFrame({"id": ["007", "NA"], "text": ["spy", "none"], "year": [1962, None]}))
    assert ids(index.search("spy", filter={"term": {"year": 1962}})) == ["007"]
    assert len(index) == 2


def test_an_empty_list_deletes_nothing_and_a_string_is_not_a_list(create, url):
    index = create(url, [*PETS, {"id": "c", "text": "a letter"}])
    assert (index.delete([]), index.get([])) == (0, {})
    for wrong in (lambda: index.delete("cat"), lambda: index.get("cat"), lambda: index.add(PETS[0])):
        with pytest.raises(InputError, match="pass"):
            wrong()
    assert len(index) == 5


def test_add_streams_and_encodes_while_it_uploads(create, monkeypatch):
    index, meeting, taken = create(), threading.Barrier(2, timeout=60), []
    encode, commit = DenseModel.documents, writing.commit

    def encoding(model, texts, windows):
        if texts[0][0] == "text 2":
            meeting.wait()
        return encode(model, texts, windows)

    def uploading(generation, items, guard):
        if items[0].key == "0":
            meeting.wait()
            assert len(taken) <= 4
        return commit(generation, items, guard)

    monkeypatch.setattr(writing, "_BATCH_DOCUMENTS", 2)
    monkeypatch.setattr(DenseModel, "documents", encoding)
    monkeypatch.setattr(writing, "commit", uploading)
    assert index.add(taken.append(n) or {"id": n, "text": f"text {n}"} for n in range(10)).added == 10


def test_export_gives_back_every_document(create, url):
    index = create(url, PETS)
    assert dict(index.export()) == {pet["id"]: pet for pet in PETS}
    assert set(dict(index.export({"term": {"kind": "pet"}}))) == {"cat", "dog"}


def test_create_never_overwrites_and_open_needs_an_index(create, url, name, tmp_path):
    with pytest.raises(IndexNotFoundError, match=name):
        HybridIndex.open(name, url, tmp_path)
    create(url, PETS, text_fields=["title^3", "text"], language="German").close()
    with pytest.raises(IndexExistsError, match=name):
        HybridIndex.create(name, url, tmp_path)
    with HybridIndex.open(name, url, tmp_path) as index:
        assert (len(index), index.settings.language, index.settings.boosts["title"]) == (4, "german", 3)
    with pytest.raises(HybridError, match="closed"):
        index.search("cat")
    HybridIndex.drop(name, url, tmp_path)
    assert not list(tmp_path.rglob("*.sqlite"))
    assert len(create(url)) == 0


@pytest.mark.parametrize("pattern", ["*", "test-*", "a,b", "_all", "../up", "", "."])
def test_nothing_destructive_takes_a_pattern(url, pattern, tmp_path):
    for call in (HybridIndex.drop, HybridIndex.open, HybridIndex.create):
        with pytest.raises(InputError, match="not an index name"):
            call(pattern, url, tmp_path)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"language": "klingon"}, "Unknown language"),
        ({"text_fields": "text"}, "list of field names"),
        ({"text_fields": ["text^x"]}, "boost"),
        ({"b": 2}, "b must be a number from 0 to 1"),
        ({"k1": "high"}, "k1"),
        ({"k1": 2}, "fixed at 1.2"),
        ({"colour": 1}, "Unknown option 'colour'"),
        ({"api_key": "k"}, "no server"),
    ],
)
def test_a_bad_option_leaves_nothing_behind(create, options, cause):
    with pytest.raises(InputError, match=cause):
        create(**options)
    assert len(create()) == 0
