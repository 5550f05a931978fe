import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es import InputError


@pytest.fixture
def column(read):
    """The values that a CSV column of these cells is given."""

    def column(*cells, separator=",", name="x", **options):
        text = io.StringIO()
        rows = [("id", "text", name), *((n, "words", cell) for n, cell in enumerate(cells))]
        csv.writer(text, delimiter=separator).writerows(rows)
        documents, causes = read("a.csv", text.getvalue(), **options)
        assert causes == {}
        return [document.get(name) for document in documents]

    return column


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["2020", "-3", "0"], [2020, -3, 0]),
        (["1.5", "2", "1e3", "1.234"], [1.5, 2, 1000.0, 1.234]),
        (["1,234.5", "12,000"], [1234.5, 12000]),
        (["1.234,5", "12,5", "1.000"], [1234.5, 12.5, 1000]),
        (["1\u00a0234,5", "\u22122"], [1234.5, -2]),
        (["9007199254740993"], [9007199254740993]),
        (["1", "", "n/a", "NULL", "#DIV/0!"], [1, None, None, None, None]),
        (["TRUE", "false", ""], [True, False, None]),
        (["2024-03-15", "2024/3/5", "15.03.2024"], ["2024-03-15", "2024-03-05", "2024-03-15"]),
        (["15 Mar 2024", "March 15th, 2024", "15-Mar-24"], ["2024-03-15"] * 3),
        (["01/02/2024", "31/01/2024"], ["2024-02-01", "2024-01-31"]),
        (["1/2/24", "1/31/24"], ["2024-01-02", "2024-01-31"]),
        (["02/02/2024"], ["2024-02-02"]),
        (["3/15/2024 12:05 AM", "3/15/2024 1:05:09 PM"], ["2024-03-15T00:05:00", "2024-03-15T13:05:09"]),
        (["2024-03-15 10:30:00.25+0530"], ["2024-03-15T10:30:00.25+05:30"]),
        (["2024-03-15 10:30 UTC", "2024-03-15 10:30:00+00"], ["2024-03-15T10:30:00Z", "2024-03-15T10:30:00+00:00"]),
    ],
)
def test_a_column_gets_its_type(column, caplog, cells, values):
    assert repr(column(*cells)) == repr(values)
    assert not caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        ["10115", "01067", "20095"],
        ["+4712345678"],
        ["555 123 456"],
        ["NA", "NO", "null"],
        ["NA"],
        ["123456789012345678901234"],
        ["1.2.3", "1.10.24"],
        ["2024-02-30"],
        ["yes", "no"],
    ],
)
def test_codes_stay_as_typed(column, caplog, cells):
    assert column(*cells) == cells
    assert not caplog.text


def test_ids_and_texts_are_never_typed(read):
    documents, _ = read("a.csv", "id,title,text\n007,1984,true\n1e3,,2.50\n12,2001,NA\n")
    assert [list(document.values()) for document in documents] == [
        ["007", "1984", "true"],
        ["1e3", "", "2.50"],
        ["12", "2001", "NA"],
    ]


def test_the_last_row_has_a_say_in_the_type(column):
    assert column(*["12"] * 500, "012")[0] == "12"
    assert column(*["01/02/2024"] * 500, "13/02/2024")[0] == "2024-02-01"


def test_an_ambiguous_date_needs_its_option(column):
    message = r"line 3: '01/02/2024' in 'x' could be 2024-02-01 \(--dates day-first\) or 2024-01-02"
    with pytest.raises(InputError, match=message):
        column("03/03/2024", "01/02/2024")
    assert column("01/02/2024", dates="day-first") == ["2024-02-01"]
    assert column("01/02/2024", dates="month-first") == ["2024-01-02"]
    assert column("01/02/2024", types={"X": "text"}) == ["01/02/2024"]


def test_an_ambiguous_number_needs_its_option(column):
    for cell, separator in [("1,234", ","), ("1.234", ";")]:
        with pytest.raises(InputError, match=r"line 2: .* \(--decimal comma\)"):
            column(cell, separator=separator)
    assert column("1.234", separator=";", decimal="comma") == [1234]
    assert column("1,234", decimal="point") == [1234]
    assert column("1.234") == [1.234]


def test_another_column_settles_a_doubt(read):
    [document], _ = read("a.csv", "id;text;from;to;price;stock\n1;a;01/02/2024;28/02/2024;12,5;1.200\n")
    assert (document["from"], document["stock"]) == ("2024-02-01", 1200)


@pytest.mark.parametrize(
    ("cells", "line"),
    [(["1", "about 2", "3"], 3), (["$1", "$2"], 2), (["5", "(2.5)"], 3), (["13/01/2024"] * 2 + ["01/14/2024"], 4)],
)
def test_a_column_that_is_nearly_typed_stays_text_with_a_warning(column, caplog, cells, line):
    assert column(*cells) == cells
    assert f"line {line}: {cells[line - 2]!r} is not a plain" in caplog.text


def test_a_declared_type_rejects_the_rows_that_lack_it(read):
    documents, causes = read("a.csv", "id,text,x\n1,a,1\n2,b,about 2\n", types={"x": "number"})
    assert (documents, causes) == ([{"id": "1", "text": "a", "x": 1}], {3: "'about 2' in 'x' is not a number"})


def test_a_spreadsheets_serial_dates(column, caplog):
    assert column("45366", name="published") == [45366]
    assert "--types 'published=date'" in caplog.text
    assert column("45366", "45366.5", types={"x": "date"}) == ["2024-03-15", "2024-03-15T12:00:00"]


def test_rows_of_units_and_totals_are_rejected_and_change_no_type(read):
    documents, causes = read("a.csv", "id,text,weight\n,,kg\n1,a,2\nTotal,,2 kg\n")
    assert documents == [{"id": "1", "text": "a", "weight": 2}]
    assert causes == {2: "its 'id' is empty", 4: "it is a row of totals, with no text"}


def test_json_changes_only_when_asked(read, caplog):
    line = '{"id": "1", "text": "a", "due": "31/01/2024", "n": "12", "blank": ""}'
    [document], _ = read("a.jsonl", line)
    assert (document["due"], document["n"]) == ("31/01/2024", "12")
    assert "--types 'due=date'" in caplog.text
    [document], _ = read("a.jsonl", line, types={"due": "date"})
    assert document == {"id": "1", "text": "a", "due": "2024-01-31", "n": "12", "blank": ""}


@given(st.lists(st.integers(-(2**63) + 1, 2**63 - 1) | st.floats(allow_nan=False, allow_infinity=False), min_size=1))
def test_numbers_that_a_program_wrote_come_back(column, numbers):
    assert column(*numbers) == numbers
