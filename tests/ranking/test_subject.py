import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es.core.analysis import analyzer

english = analyzer("english")


@pytest.mark.parametrize(
    ("query", "subject"),
    [
        ("How do I bleed a radiator?", "bleed radiator"),
        ("WHAT HAS BEEN DONE ABOUT FLUTTER", "flutter"),
        ("why doesn't it boot, and what\u2019s grub", "boot grub"),
        ("what does the WHO say about US tariffs", "WHO say US tariffs"),
        ("can cans rust however dry", "cans rust however dry"),
        ("The Who", "Who"),
    ],
)
def test_a_subject_is_the_query_without_its_frame(query, subject):
    assert english.subject(query) == english.terms(subject)


def test_other_languages_keep_words_that_look_english():
    assert analyzer("french").subject("prix du van here") == analyzer("french").terms("prix du van here")


@given(st.lists(st.sampled_from(["how", "I", "can't", "WHO", "pump", "the", "KX-1", "?", "é"])).map(" ".join))
def test_a_subject_has_only_the_querys_terms_and_some_if_it_has_any(query):
    subject, terms = english.subject(query), english.terms(query)
    assert set(subject) <= set(terms) and bool(subject) == bool(terms)
