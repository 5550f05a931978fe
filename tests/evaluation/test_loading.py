"""Queries and judgments, as teams keep them."""

import gzip
import sys

import pytest

from hybrid_es import HybridError, InputError
from hybrid_es.evaluation import Collection, Query, load

TEXTS = {"1": "red shoes", "2": "socks, wool"}
GRADES = {"1": {"007": 2, "NA": 0}, "2": {"b": 1}}
QRELS = "1 0 007 2\n1 0 NA 0\n2 0 b 1\n"
TOPICS = "1\tred shoes\n2\tsocks, wool\n"


@pytest.fixture
def file(tmp_path):
    def file(name, text):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return file


def plain(collection):
    return {id: query.text for id, query in collection.queries.items()}, collection.judgments


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("qrels", QRELS),
        ("qrels.gz", gzip.compress(QRELS.encode())),
        ("qrels.txt", "\ufeff# round 1\r\n1\tQ0\t007\t2\r\n\r\n1  Q0 NA 0 \r\n2 Q0 b 1"),
        ("no-header.tsv", "1\t007\t2\n1\tNA\t0\n2\tb\t1\n"),
        ("beir.tsv", "query-id\tcorpus-id\tscore\n1\t007\t2\n1\tNA\t0\n2\tb\t1\n"),
        (
            "excel.csv",
            "\ufeffMarch labels;;\r\n;;\r\nQuery ID;Doc ID;Rating\r\n1;007;2,0\r\n;;\r\n1;NA;0\r\n2;b;+1\r\n",
        ),
        ("by-text.csv", 'query,docid,rating\nred shoes,007,2\nred shoes,NA,0\n"socks, wool",b,1\n'),
        ("by-id.csv", "query,doc,label\n1,007,2\n1,NA,no\n2,b,TRUE\n1,007,2\n2,unlabelled,\n"),
        ("both.csv", "qid,docno,score,grade\n1,007,0.93,2\n1,NA,0.5,0\n2,b,0.1,1\n"),
        ("maps.jsonl", '{"id": 1, "judgments": {"007": 2.0, "NA": 0}}\n{"id": 2, "relevant": ["b"]}'),
        (
            "ratings.json",
            '[{"id": "1", "ratings": [{"_id": "007", "rating": 2}, {"_id": "NA", "rating": 0}]},\n'
            '{"id": "2", "ratings": [{"_index": "shop", "_id": "b", "rating": 1}]}]',
        ),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 16 else "",
)
def test_every_form_of_judgments_gives_the_same(file, name, text):
    assert plain(load(file(name, text), queries=file("topics.tsv", TOPICS))) == (TEXTS, GRADES)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("beir.jsonl", '{"_id": "1", "text": "red shoes", "metadata": {}}\n\n{"_id": 2, "text": "socks, wool"}\n'),
        ("excel.csv", "\ufeffOur queries\r\n\r\nID;Query\r\n1; red shoes \r\n2;socks, wool\r\n;\r\n"),
        ("no-header.txt", '"1"\t"red shoes"\n"2"\t"socks, wool"\n'),
        ("headed.txt", "qid\tquery\n" + TOPICS),
        (
            "classic.txt",
            "<top>\n<num> Number: 001\n<title> Topic: red\n shoes\n\n<desc> Description:\nNot this.\n</top>\n"
            "<top><num>2</num><title>socks, wool</title></top>",
        ),
        (
            "web.xml",
            '<webtrack>\n<topic number="1" type="single"><query>red shoes</query></topic>\n'
            '<topic number="2"><query>socks&#44; wool</query></topic></webtrack>',
        ),
    ],
    ids=lambda value: value if len(value) < 16 else "",
)
def test_every_form_of_queries_gives_the_same(file, name, text):
    assert plain(load(file("qrels", QRELS), queries=file(name, text))) == (TEXTS, GRADES)


def test_one_file_may_hold_the_queries_and_their_options(file):
    text = "Query,Doc ID,Filter,Routing,Team\nshoes,a,city=Oslo,7,retail\nshoes,b,,,\nsocks,c,,,\n"
    collection = load(file("all.csv", text), segment="team")
    assert collection.queries == {
        "shoes": Query("shoes", filter="city=Oslo", routing="7", segment="retail"),
        "socks": Query("socks"),
    }
    assert collection.judgments == {"shoes": {"a": 1, "b": 1}, "socks": {"c": 1}}


def test_spacing_and_letter_case_split_no_query_and_no_segment(file):
    text = "query,docid,grade,segment\nred shoes,a,2E+00,Head\nred\u00a0 shoes,b,1,HEAD\nhats,c,1,head\n"
    collection = load(file("all.csv", text))
    assert collection.judgments == {"hats": {"c": 1}, "red shoes": {"a": 2, "b": 1}}
    assert {query.segment for query in collection.queries.values()} == {"Head"}


def test_a_beir_folder_counts_what_cannot_be_scored(beir):
    folder = beir(TEXTS | {"3": "hats"}, dev=GRADES | {"9": {"b": 1}})
    collection = load(folder, split="dev")
    assert plain(collection) == (TEXTS, GRADES)
    assert (collection.name, collection.unjudged, collection.textless) == ("beir/dev", ["3"], ["9"])
    with pytest.raises(InputError, match=r"no split 'test'\. Choose from: dev"):
        load(folder)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.txt", "1 0 a 1\n1 0 b high\n", "line 2: a grade must be a whole number .* not 'high'"),
        ("a.txt", "1 0 a 1\n\n1 0 2\n", "line 3: a line of a file with no header has the fields"),
        ("a.txt", "1 0 a 99999999\n", "line 1: a grade must be a whole number from -10,000 to 10,000"),
        ("a.txt", b"1 0 a 1\n1 0 caf\xe9 1\n", "line 2: it is not UTF-8"),
        ("a.csv", "qid,docid,grade\n1,a,0.5\n", "line 2: a grade must be a whole number .* not '0.5'"),
        ("a.csv", "qid,docid,grade\n1,a,1\n1,b\n", "line 3: it has 2 cells, and the header has 3"),
        ("a.csv", "qid,docid,grade\n1,a,1\n,b,1\n", "line 3: the query's id is blank"),
        ("a.csv", "qid,docid,grade\n1,a,1\n1,a,2\n", "line 3: the document 'a' is graded 2 .* graded 1 before"),
        ("a.csv", "qid,docid,stars\n1,a,0\n", "line 2: there is no column for the grade among .*'stars'"),
        ("a.csv", "qid,sku,grade\n1,a,1\n", "line 2: there is no column for the document's id"),
        ("a.csv", "qid,query,docid\n1,red shoes,a\n1,hats,b\n", "line 3: the query '1' had another text"),
        ("a.jsonl", '{"qid": 1, "docid": "a"}\n{"qid": 1,\n', "line 2: it is not valid JSON"),
        ("a.csv", "qid,docid,grade\n", "holds no judgments"),
        ("a.txt", "", "holds no judgments"),
        ("a.txt", "q1 0 a 1\n", r"no query has a judgment. .*\['1', '2'\].*\['q1'\]"),
    ],
    ids=lambda value: value if isinstance(value, str) and value.startswith("line") else "",
)
def test_a_malformed_file_gives_its_line_and_the_cause(file, name, text, message):
    with pytest.raises(InputError, match=f"{name}.*{message}"):
        load(file(name, text), queries=file("topics.tsv", TOPICS))


def test_what_is_missing_is_named(file, tmp_path):
    with pytest.raises(InputError, match="Give a file of queries"):
        load(file("qrels", QRELS))
    with pytest.raises(InputError, match="not a BEIR folder"):
        load(tmp_path)
    with pytest.raises(InputError, match="There is no file or folder"):
        load(tmp_path / "absent")
    with pytest.raises(InputError, match="line 3: the id '1' was already given"):
        load(tmp_path / "qrels", queries=file("topics.tsv", TOPICS + "1\thats\n"))
    with pytest.raises(InputError, match="No query has a value for 'team'"):
        load(tmp_path / "qrels", queries=file("topics.tsv", TOPICS), segment="team")


def test_another_encoding_is_read_when_it_is_named(file):
    collection = load(file("a.csv", "query,docid\ncafé,a\n".encode("cp1252")), encoding="cp1252")
    assert collection.judgments == {"café": {"a": 1}}


def test_an_ir_datasets_name(file, tmp_path, monkeypatch):
    monkeypatch.setenv("IR_DATASETS_HOME", str(tmp_path / "home"))
    import ir_datasets

    dataset = ir_datasets.create_dataset(queries_tsv=file("topics.tsv", TOPICS), qrels_trec=file("qrels", QRELS))
    ir_datasets.registry.register("shop/test", dataset)
    assert plain(load("irds:shop/test")) == (TEXTS, GRADES)
    with pytest.raises(InputError, match="no dataset 'shop/other'"):
        load("irds:shop/other")
    with pytest.raises(InputError, match="Name a split"):
        load("irds:beir/scifact")
    monkeypatch.setitem(sys.modules, "ir_datasets", None)
    with pytest.raises(HybridError, match=r"pip install 'hybrid-es\[ir-datasets\]'"):
        load("irds:shop/test")


def test_the_fingerprint_ignores_order_and_nothing_else():
    base = Collection(TEXTS, GRADES)
    assert (
        Collection(dict(reversed(TEXTS.items())), GRADES | {"1": {"NA": 0, "007": 2}}).fingerprint == base.fingerprint
    )
    assert base.filtered().fingerprint == base.fingerprint
    others = [
        base.filtered("a=b"),
        base.without_self_hits(),
        base.sample(1),
        Collection(TEXTS, GRADES | {"2": {"b": 2}}),
    ]
    assert len({collection.fingerprint for collection in [base, *others]}) == 5
