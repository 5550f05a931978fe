"""Both engines order dates and numbers alike, however they are spelled and whatever their field held before."""

import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

from hybrid_es import HybridIndex, InputError
from tests.proxy import refusal

START = datetime(2024, 1, 30, tzinfo=UTC)


def matching(index, field, **bounds):
    return sorted(id for id, _ in index.export({"range": {field: bounds}}))


def spelled(moment, rng):
    """As ISO 8601, Python or an SQL database writes it."""
    zone, minutes = rng.choice([("", 0), ("Z", 0), ("+00", 0), ("-08", -480), ("+05:30", 330), ("-0330", -210)])
    local = moment.astimezone(timezone(timedelta(minutes=minutes)))
    fraction = f".{local.microsecond:06}".rstrip("0.").ljust(rng.choice([0, 4, 7, 10]) if local.microsecond else 0, "0")
    clock = f"{local:%H:%M}" if not local.second and not fraction else f"{local:%H:%M:%S}{fraction}"
    return f"{local:%Y-%m-%d}{rng.choice('T ')}{clock}{zone}"


def test_every_spelling_is_the_moment_that_it_names(create, url):
    rng = random.Random(0)
    steps = [timedelta(minutes=1), timedelta(seconds=1), timedelta(milliseconds=100), timedelta(microseconds=1)]
    moments = {f"{n:02}": START + timedelta(hours=n) + rng.choice(steps) * rng.randrange(1, 50) for n in range(60)}
    texts = {id: spelled(moment, rng) for id, moment in moments.items()}
    index = create(
        url, [{"id": id, "text": "x", "at": text, f"at{id}": text} for id, text in texts.items()], dense=None
    )
    for id, moment in moments.items():
        bound = spelled(moment, rng)
        assert matching(index, "at", gte=bound) == [other for other in moments if other >= id], bound
        assert matching(index, "at", lte=bound) == [other for other in moments if other <= id], bound
        assert matching(index, f"at{id}", gt="now-99999d", lt="now") == [id], texts[id]


def test_a_days_last_microsecond_is_in_that_day(create, url):
    index = create(url, [{"id": "a", "text": "x", "at": "2024-01-31T23:59:59.999999"}], dense=None)
    assert (matching(index, "at", lte="2024-01-31"), matching(index, "at", gte="2024-02-01")) == (["a"], [])


BLANKS = [{"id": "blank", "text": "x", "due": {"on": ""}}, {"id": "none", "text": "x", "due": {"on": "n/a"}}]
DATES = [
    {"id": "january", "text": "x", "due": {"on": "2024-01-31T10:00:00Z"}},
    {"id": "february", "text": "x", "due": {"on": "2024-02-02"}},
]


@pytest.mark.parametrize(
    "batches", [[BLANKS + DATES], [BLANKS, DATES], [DATES, BLANKS]], ids=["with", "before", "after"]
)
def test_blanks_are_not_dates_and_spoil_none(create, url, batches):
    index = create(url, dense=None)
    for batch in batches:
        index.add(batch)
    assert matching(index, "due.on", lte="2024-01-31") == ["january"]
    assert matching(index, "due.on", gt="2024-01-31") == ["february"]
    assert matching(index, "due.on", gte="now-99999d") == ["february", "january"]
    assert dict(index.export({"term": {"due.on": "n/a"}})).keys() == {"none"}


@pytest.mark.parametrize("together", [True, False])
def test_blanks_are_not_numbers_and_spoil_none(create, url, together):
    blanks, numbers = ["", "n/a", "-"], [-20, -3, 9, 10, 10.5, 100]
    index = create(url, dense=None)
    for batch in [[*blanks, *numbers, True]] if together else [blanks, numbers, [True]]:
        index.add({"id": f"={price}", "text": "x", "price": price} for price in batch)
    for bound in numbers:
        assert matching(index, "price", gte=bound) == sorted(f"={n}" for n in numbers if n >= bound)
        assert matching(index, "price", lt=str(bound)) == sorted(f"={n}" for n in numbers if n < bound)
    assert dict(index.export({"terms": {"price": ["n/a", 9]}})).keys() == {"=n/a", "=9"}


def test_text_is_still_ordered_as_text(create, url):
    codes = ["", "007", "2023-12-31", "2024-01-31", "abc", "nowhere"]
    index = create(url, [{"id": f"={code}", "text": "x", "code": code} for code in codes], dense=None)
    assert matching(index, "code", gte="2024") == ["=2024-01-31"]
    assert matching(index, "code", lt="2024") == ["=007", "=2023-12-31"]
    assert matching(index, "code", gt="a", lte="nowhere") == ["=abc", "=nowhere"]


def test_a_writer_that_may_not_change_the_mapping_still_writes(create, server_url, proxy, name, tmp_path, caplog):
    create(server_url, BLANKS, dense=None).close()
    proxy.rule = lambda request, forward: refusal(403, "security_exception") if request.method == "PUT" else None
    with HybridIndex.open(name, proxy.url, tmp_path) as index:
        assert index.add(DATES).added == 2
        assert matching(index, "due.on", lt="2024-02-01") == ["january"]
        assert matching(index, "due.on", lt="now-99999d") == []
    assert "date in 'due.on' will be compared as text" in caplog.text


def test_fields_of_the_users_own_mapping_are_left_alone(create, server_url, http, name):
    index = create(server_url, dense=None)
    http("PUT", f"/{name}/_mapping", {"properties": {"due.on": {"type": "date"}, "size": {"type": "byte"}}})
    index.add(document | {"size": size} for document, size in zip(DATES, (9, 10), strict=True))
    assert matching(index, "size", gte=10) == ["february"]
    assert matching(index, "due.on", gte=1706745600000) == ["february"]
    assert matching(index, "due.on", lte="2024-01-31") == ["january"]
    assert matching(index, "due.on", lt="now") == ["february", "january"]


def test_a_server_reads_bounds_in_the_filters_own_format(create, server_url):
    index = create(server_url, DATES + BLANKS, dense=None)
    assert matching(index, "due.on", gte="01/02/2024", format="dd/MM/yyyy") == ["february"]
    assert matching(index, "due.on", lt=1706745600000, format="epoch_millis") == ["january"]


def test_date_math_past_the_calendar_is_refused(create):
    with pytest.raises(InputError, match="outside the years"):
        matching(create(None, DATES, dense=None), "due.on", gte="now-999999w")
