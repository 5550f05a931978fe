import gzip
import json
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es import InputError
from hybrid_es.readers import json_rows, read_documents, sources

DOCUMENTS = [{"id": "007", "title": "Café", "text": "One", "n": 1}, {"id": "NA", "text": "Two", "tags": [{"a": 1}]}]


def lines(*values):
    return "".join(json.dumps(value) + "\n" for value in values)


def body(document):
    return {name: value for name, value in document.items() if name != "id"}


HITS = [{"_index": "a", "_id": d["id"], "_source": {**body(d), "hybrid_es": {"key": "k"}}} for d in DOCUMENTS]
SAVED_AS = {
    "lines.jsonl": lines(*DOCUMENTS),
    "lines.json": lines(*DOCUMENTS),
    "lines.unknown": lines(*DOCUMENTS),
    "windows.ndjson": "\ufeff" + lines(*DOCUMENTS).replace("\n", "\r\n\r\n"),
    "remarks.jsonl": "// exported today\n" + lines(*DOCUMENTS).replace("\n", ",\n"),
    "beir.jsonl": lines(*({"_id": d["id"], **body(d)} for d in DOCUMENTS)),
    "capitals.jsonl": lines(*DOCUMENTS).replace('"id"', '"ID"').replace('"text"', '"Text"'),
    "array.json": json.dumps(DOCUMENTS),
    "array.jsonl": json.dumps(DOCUMENTS, indent=2),
    "indented.json": "".join(json.dumps(d, indent=2) + "\n" for d in DOCUMENTS),
    "wrapped.json": json.dumps({"count": 2, "data": DOCUMENTS}, indent=1),
    "elasticdump.json": lines(*HITS),
    "response.json": json.dumps({"took": 1, "hits": {"total": 2, "hits": HITS}}),
    "bulk.ndjson": lines(*(line for d in DOCUMENTS for line in ({"index": {"_id": d["id"]}}, body(d)))),
    "packed.jsonl.gz": gzip.compress(lines(*DOCUMENTS).encode()),
    "packed.gz": gzip.compress(json.dumps(DOCUMENTS).encode()),
}


@pytest.mark.parametrize("file", SAVED_AS)
def test_json_reads_the_same_however_it_was_saved(read, file):
    assert read(file, SAVED_AS[file]) == (DOCUMENTS, {})


def test_each_bad_line_has_its_cause(read):
    bad = {
        b'{"id": "1", "text": ': "not valid JSON: expecting value at column 20",
        b'"words"': "not a JSON object",
        b'{"text": "a"}': "it has no 'id'",
        b'{"id": 1.5, "text": "a"}': "not 1.5",
        b'{"id": "1", "body": "a"}': "none of the text fields title, text (see --text-fields); it has: id, body",
        b'{"id": "1", "text": "caf\xe9"}': "not UTF-8",
        b'{"a":' * 100_000: "nested too deep",
        b'{"delete": {"_id": "1"}}': "bulk delete",
    }
    documents, causes = read("a.jsonl", b"\n".join([*bad, lines(*DOCUMENTS).encode()]))
    assert documents == DOCUMENTS
    assert list(causes) == list(range(1, len(bad) + 1))
    for cause, wanted in zip(causes.values(), bad.values(), strict=True):
        assert wanted in cause


def test_a_bulk_update_never_replaces_a_document(read):
    content = lines({"update": {"_id": "1"}}, {"doc": {"text": "a"}}, {"index": {"_id": "2"}})
    assert read("a.ndjson", content) == (
        [],
        {2: "a bulk update is not a whole document", 3: "no document follows this bulk action"},
    )


def test_a_broken_array_gives_what_came_before_and_says_so(read):
    text = json.dumps(DOCUMENTS, indent=2)
    documents, causes = read("a.json", text.replace('"Two"', "Two"))
    assert (documents, list(causes)) == (DOCUMENTS[:1], [10])
    assert "The rest of the file was not read" in causes[10]
    documents, causes = read("a.json", text.removesuffix("]"))
    assert documents == DOCUMENTS
    assert "cut short" in causes.popitem()[1]


def test_a_row_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(sources, "MAX_ROW", 200)
    monkeypatch.setattr(json_rows, "MAX_ROW", 200)
    long = {"id": "1", "text": "x" * 100_000}
    assert read("a.jsonl", lines(long, *DOCUMENTS, "bad")) == (
        DOCUMENTS,
        {1: sources.TOO_LONG, 4: 'it is "bad", not a JSON object'},
    )
    assert sources.TOO_LONG in read("a.json", json.dumps([long]))[1][1]


@given(st.lists(st.text(), min_size=1, max_size=30), st.sampled_from([None, 0, 2]), st.booleans())
def test_an_array_comes_back_wherever_its_text_is_cut(read, texts, indent, escaped):
    documents = [{"id": str(n), "text": text, "n": [n, 1.5, None, True]} for n, text in enumerate(texts)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(json_rows, "_BLOCK", 1)
        patch.setattr(sources, "MAX_ROW", 7)
        assert read("a.json", json.dumps(documents, indent=indent, ensure_ascii=escaped)) == (documents, {})


def test_an_id_that_gives_way_is_kept(read):
    line = lines({"_id": "a", "id": 5, "text": "x"})
    assert read("a.jsonl", line)[0] == [{"id": "a", "text": "x", "source_id": 5}]
    assert read("a.jsonl", line, id_field="id")[0] == [{"id": 5, "text": "x", "source_id": "a"}]
    mongo = {"_id": {"$oid": "f0"}, "id": 5, "text": "x"}
    assert read("a.jsonl", lines(mongo))[0] == [{"id": 5, "text": "x", "source_id": {"$oid": "f0"}}]


def test_fields_are_named_and_renamed(read):
    content = "SKU,Product Name,Body\n007,Drill,Cordless\n"
    options = {"id_field": "sku", "text_fields": ["product_name", "text"], "rename": {"body": "text"}}
    assert read("a.csv", content, **options) == ([{"sku": "007", "product_name": "Drill", "text": "Cordless"}], {})
    nested = {"meta": {"key": "k", "body": "x"}}
    assert read("a.jsonl", lines(nested), id_field="meta.key", text_fields=["meta.body"]) == ([nested], {})
    assert "one name" in read("a.csv", "id,text,body\n1,a,b\n", rename={"body": "text"})[1][2]


def test_a_folder_of_text_and_markdown(save, caplog):
    texts = {
        "guide/setup.md": ("Set up", "\n# Set up\n\nRun it.\n"),
        "guide/stated.markdown": ("Stated", '---\ntitle: "Stated"\n---\n# Other\n'),
        "notes.txt": ("notes", "Plain words\n\n# no title\n"),
    }
    for name, (_, text) in texts.items():
        save(name, "\ufeff" + text.replace("\n", "\r\n"))
    for name in (".git/HEAD.txt", "old.rejects.jsonl", "logo.png"):
        save(name, "not a document")
    bad, rejected = save("latin.txt", b"fine\ncaf\xe9"), []
    documents = read_documents(bad.parent, rejected=lambda source, row: rejected.append((source.path, row.line)))
    assert list(documents) == [{"id": id, "title": title, "text": text} for id, (title, text) in texts.items()]
    assert rejected == [(bad, 2)]
    assert "logo.png" in caplog.text


def test_one_file_name_in_two_folders_is_not_overwritten(save):
    documents = read_documents(save("a/README.md", "one").parent, save("b/README.md", "two").parent)
    assert next(documents)["text"] == "one"
    with pytest.raises(InputError, match=r"'README\.md' is also that of"):
        next(documents)


def test_a_file_that_cannot_be_read_does_not_stop_the_others(save):
    save("a.csv", "no,key\n1,2\n")
    documents = read_documents(save("b.txt", "ID\tText\n007\tA spreadsheet's text file\n").parent)
    assert next(documents) == {"id": "007", "text": "A spreadsheet's text file"}
    with pytest.raises(InputError, match=r"a\.csv has no 'id' column"):
        next(documents)


def test_the_parts_of_a_row_with_no_id_are_not_taken_for_documents(read):
    documents, causes = read("a.jsonl", lines({"sku": "A", "reviews": DOCUMENTS}))
    assert (documents, causes) == ([], {1: "it has no 'id' (see --id-field); its fields are: sku, reviews"})


def test_of_a_beir_folder_only_the_corpus_is_read(save):
    save("queries.jsonl", lines({"_id": "q", "text": "a query"}))
    save("qrels/test.tsv", "query-id\tcorpus-id\tscore\n")
    save("README.md", "About")
    assert list(read_documents(save("corpus.jsonl", SAVED_AS["beir.jsonl"]).parent)) == DOCUMENTS


@pytest.mark.parametrize(
    ("file", "content", "message"),
    [
        ("a.jsonl.gz", gzip.compress(lines(*DOCUMENTS).encode())[:-12], "incomplete gzip"),
        ("a.xlsx", b"PK", "Save the sheet as CSV"),
        ("a.csv", "sku,text\n1,a\n", "no 'id' column. Its header, on line 1, has: sku, text"),
        ("a.jsonl", lines(*DOCUMENTS).encode("utf-16"), "--encoding"),
        ("a.parquet", "id,text\n", "as Parquet"),
    ],
    ids=["gzip", "workbook", "no id", "utf-16", "parquet"],
)
def test_a_file_that_cannot_be_read_names_the_cause(read, file, content, message):
    with pytest.raises(InputError, match=message):
        read(file, content)


@pytest.mark.parametrize("file", ["a.jsonl", "a.json", "a.csv"])
def test_memory_does_not_grow_with_the_file(save, file):
    documents = [{"id": str(n), "text": "word " * 1000} for n in range(2000)]
    table = "id,text\n" + "".join(f"{d['id']},{d['text']}\n" for d in documents)
    path = save(file, {"a.jsonl": lines(*documents), "a.json": json.dumps(documents, indent=1), "a.csv": table}[file])
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_documents(path)) == 2000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 5
    finally:
        tracemalloc.stop()
