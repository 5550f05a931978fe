import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es import InputError
from hybrid_es.readers import delimited
from hybrid_es.readers.tables import find_column, read_table, write_csv

ROWS = [{"id": "007", "text": 'Say "hi", then; go', "n": "1"}, {"id": "NA", "text": "Two\nlines", "n": "2"}]
CLEAN = 'id,text,n\n007,"Say ""hi"", then; go",1\nNA,"Two\nlines",2\n'


def separated(separator):
    return 'id§text§n\n007§"Say ""hi"", then; go"§1\nNA§"Two\nlines"§2\n'.replace("§", separator)


SAVED_AS = {
    "clean": CLEAN,
    "byte-order mark": "\ufeff" + CLEAN,
    "semicolons": separated(";"),
    "tabs": separated("\t"),
    "bars": separated("|"),
    "spaces after commas": separated(", "),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "empty rows": "\n" + CLEAN.replace(",1\n", ",1\n\n,,\n   \n") + ",,\n\n",
    "title": "Export of March, by text\n\n" + CLEAN,
    "title in a padded row": "Export;;\n;;\n" + separated(";"),
    "details above": "Text,Our export\nMade,2024-01-01\n\n" + CLEAN,
    "sep line": "sep=;\n" + separated(";"),
    "empty first and last columns": ',id,text,n,\n,007,"Say ""hi"", then; go",1,\n,NA,"Two\nlines",2,\n',
    "space after a last quote": 'id,n,text \n007,1,"Say ""hi"", then; go" \nNA,2,"Two\nlines" \n',
    "two files joined": CLEAN.replace(",1\n", ",1\n\ufeffid,text,n\n"),
    "code fence": f"```csv\n{CLEAN}```\n",
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_table_reads_the_same_however_it_was_saved(save, content):
    rows = list(read_table(save("a.csv", content), expect=["id", "text"]))
    assert [(row.values, row.error) for row in rows] == [(values, None) for values in ROWS]


def test_a_header_is_found_with_no_names_to_expect(save):
    assert [row.values for row in read_table(save("a.csv", "Export\n\n" + separated(";")))] == ROWS


def test_lines_are_the_files_own(save):
    rows = read_table(save("a.csv", 'Title\n\nid,text\n1,"a\nb"\n\n2,c\n'), expect=["id"])
    assert [row.line for row in rows] == [4, 7]


def test_a_bad_row_costs_only_itself(save):
    content = b'id,text\n1,"never closed\n2,fine\n3,too,many\n4\n5,caf\xe9\n6,"fine\ntoo"\n'
    rows = {row.line: row for row in read_table(save("a.csv", content), expect=["id"])}
    assert [row.values for row in rows.values() if not row.error] == [
        {"id": "2", "text": "fine"},
        {"id": "6", "text": "fine\ntoo"},
    ]
    for line, cause in {2: "quote that is not closed", 4: "has 3 cells", 5: "has 1 cells", 6: "not UTF-8"}.items():
        assert cause in rows[line].error
    assert rows[4].raw == "3,too,many\n"


def test_a_file_of_stray_quotes_is_parsed_a_bounded_number_of_times(save, monkeypatch):
    parsed, feed = [], delimited._Lines.__next__
    monkeypatch.setattr(delimited._Lines, "__next__", lambda self: parsed.append(None) or feed(self))
    rows = list(read_table(save("a.csv", "id,text\n" + 'x","y\n' * 3000), expect=["id", "text"]))
    assert all(row.error for row in rows)
    assert sum(row.raw.count("\n") for row in rows) == 3000
    assert len(parsed) < 10 * 3000


def test_tsv_need_not_quote_and_need_not_have_a_header(save):
    rows = read_table(save("a.tsv", '1\t"Hi," he said, twice\n2\t"open\n3\tlast\n'), columns=["id", "text"])
    assert [row.values["text"] for row in rows] == ['"Hi," he said, twice', '"open', "last"]


def test_a_cell_may_be_longer_than_the_csv_modules_limit(save):
    [row] = read_table(save("a.csv", "id,text\n1," + "x" * 200_000))
    assert len(row.values["text"]) == 200_000


def test_another_encoding_is_read_when_named_and_refused_when_not(save):
    path = save("a.csv", separated("\t").encode("utf-16"))
    assert [row.values for row in read_table(path, encoding="utf-16")] == ROWS
    with pytest.raises(InputError, match="--encoding, such as utf-16"):
        list(read_table(path))
    with pytest.raises(InputError, match="Unknown encoding 'klingon'"):
        list(read_table(path, encoding="klingon"))


def test_two_columns_of_one_name_are_refused(save):
    with pytest.raises(InputError, match="line 1: two columns are named 'text'"):
        list(read_table(save("a.csv", "id,text,text\n1,a,b\n")))


def test_find_column():
    assert find_column(["Query ID", "x"], "qid", "query_id") == "Query ID"
    assert find_column(["ID", "id"], "id") == "id"
    assert find_column(["_id"], "id") is None


def test_a_formula_is_written_as_text(tmp_path):
    write_csv(path := tmp_path / "a.csv", ["=a", "b"], [["=1+1", -2], [" @SUM(A1)", "x;=1"], ["\t+1", "-"]])
    with path.open(encoding="utf-8-sig", newline="") as file:
        assert list(csv.reader(file)) == [["'=a", "b"], ["'=1+1", "-2"], ["' @SUM(A1)", "x;=1"], ["'\t+1", "'-"]]
    assert '"x;=1"' in path.read_text("utf-8")


@given(st.lists(st.text("ab é,;|\t\n\"'=-@").filter(lambda text: text == text.strip()), min_size=1, max_size=8))
def test_what_write_csv_writes_is_read_back(tmp_path, texts):
    write_csv(path := tmp_path / "a.csv", ["id", "text"], enumerate(texts))
    assert [row.values["text"] for row in read_table(path, expect=["id", "text"])] == texts
