import subprocess
import sys
from datetime import date, datetime
from decimal import Decimal

import pandas
import polars
import pyarrow
import pytest

from hybrid_es import InputError
from hybrid_es.readers import read_documents
from hybrid_es.readers.frames import is_frame, read_frame

COLUMNS = {
    "ID": ["007", "NA"],
    "Text": ["One", None],
    "price": [Decimal("1.50"), None],
    "weight": [float("nan"), 2.5],
    "day": [date(2024, 3, 15), None],
    "seen": [None, datetime(2024, 3, 15, 10, 30)],
    "tags": [["a", "b"], []],
    "size": [{"w": 1, "unit": None}, {"w": 2, "unit": "m"}],
}
DOCUMENTS = [
    {"id": "007", "text": "One", "price": 1.5, "day": "2024-03-15", "tags": ["a", "b"], "size": {"w": 1}},
    {"id": "NA", "text": "", "weight": 2.5, "seen": "2024-03-15T10:30:00", "tags": [], "size": {"w": 2, "unit": "m"}},
]
FRAMES = {
    "pandas": pandas.DataFrame,
    "pandas with nullable types": lambda columns: pandas.DataFrame(columns).convert_dtypes(),
    "pandas from Arrow": lambda columns: pyarrow.table(columns).to_pandas(),
    "pandas with the id as its index": lambda columns: pandas.DataFrame(columns).set_index("ID"),
    "Polars": polars.DataFrame,
    "Arrow": pyarrow.table,
}


@pytest.mark.parametrize("make", FRAMES.values(), ids=FRAMES)
def test_a_frame_becomes_plain_documents(make):
    assert is_frame(frame := make(COLUMNS))
    assert list(read_frame(frame)) == DOCUMENTS


def test_every_row_of_a_long_frame_is_read_and_a_gap_does_not_spoil_the_other_ids():
    frame = pandas.DataFrame({"id": [*range(2500), None], "text": "a"})
    assert repr([document.get("id") for document in read_frame(frame)]) == repr([*range(2500), None])


def test_add_takes_a_frame(create):
    assert list(create(None, pandas.DataFrame(COLUMNS), dense=None).get(["007", "NA"]).values()) == DOCUMENTS


def test_parquet(tmp_path):
    pandas.DataFrame(COLUMNS, index=[7, 3]).to_parquet(path := tmp_path / "a.parquet", row_group_size=1)
    assert list(read_documents(path)) == DOCUMENTS


def test_parquet_without_pyarrow_names_the_extra(save, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(InputError, match=r"pip install 'hybrid-es\[parquet\]'"):
        list(read_documents(save("a.parquet", b"PAR1")))


def test_the_readers_import_no_dataframe_library():
    script = (
        "import sys; from hybrid_es.readers.frames import is_frame;"
        "print(is_frame([]), {'pandas', 'polars', 'pyarrow'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False set()\n"
