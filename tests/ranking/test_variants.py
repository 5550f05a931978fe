import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es.ranking.variants import candidates, closeness

WORDS = st.builds(str.__add__, st.sampled_from(["", "abc", "abé"]), st.text("abcé1", max_size=5))


@pytest.mark.parametrize(
    ("asked", "near", "far"),
    [("tumour", "tumor", "tumble"), ("fibre", "fiber", "fibonacci"), ("straßen", "strasse", "strom")],
)
def test_another_spelling_is_close_and_another_word_is_not(asked, near, far):
    assert closeness(asked, near) > 0 == closeness(asked, far)


@given(WORDS, WORDS)
def test_no_variant_counts_as_much_as_the_word(asked, word):
    assert 0 <= closeness(asked, word) < 1


@given(st.lists(WORDS, max_size=8), st.lists(WORDS, max_size=20))
def test_candidates_are_the_words_of_letters_that_start_alike(asked, words):
    pairs = itertools.product(asked, words)
    expected = [(a, b) for a, b in pairs if a[:3] == b[:3] and min(len(a), len(b)) > 3 and "1" not in a + b]
    assert sorted(candidates(asked, words)) == sorted(expected)


def test_the_comparisons_are_bounded():
    assert len(list(candidates(["abcd"] * 64, itertools.repeat("abce")))) == 256
    assert list(candidates(["a" * 31], ["a" * 30])) == []
