"""Text to terms, close to Elasticsearch's language analysers.

The embedded engine indexes with this. Highlights and feedback use it on every engine.
"""

from __future__ import annotations

import re
from functools import cache, lru_cache

import tantivy

from hybrid_es.core.encoding import term_id
from hybrid_es.core.errors import InputError

STEMMED = (
    *("arabic", "danish", "dutch", "english", "finnish", "french", "german", "greek", "hungarian", "italian"),
    *("norwegian", "portuguese", "romanian", "russian", "spanish", "swedish", "turkish"),
)
CJK = ("chinese", "cjk", "japanese", "korean")
LANGUAGES = (*STEMMED, *CJK, "standard")
_NO_STOP_LIST = ("arabic", "greek", "romanian", "turkish")
_LONGEST = 256
_IDEOGRAPH = r"[\p{Han}\p{Hiragana}]"
_LETTER = rf"[\w--{_IDEOGRAPH}]"
_WORD = rf"{_IDEOGRAPH}|(?:\d+[.,])+\d{_LETTER}*|{_LETTER}+"
_CJK_RUN = re.compile("[\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\uf900-\ufaff]+")
# The words that frame a question. Lucene's English stop list is short, and keeps them all.
_FRAME = re.compile(
    r"""\b(?:\w+n['\u2019]t|(?:
        what|which|who|whom|whose|when|where|why|how|whether|please
        |i|me|my|we|us|our|you|your|he|him|his|she|her|its|them|anyone|anything|someone|something
        |am|were|been|being|do|does|did|done|doing|have|has|had|having|can|could|may|might|must|shall|should|would
        |any|some|each|every|all|both|other|those|so|also|very|just|there|here|etc
        |about|from|than|between|through|during|upon|within
    )(?:['\u2019]\w+)?)\b""",
    re.IGNORECASE | re.VERBOSE,
)


def check_language(language: str) -> str:
    if not isinstance(language, str) or language.lower() not in LANGUAGES:
        raise InputError(f"Unknown language {language!r}. Choose from: {', '.join(sorted(LANGUAGES))}.")
    return language.lower()


def _bigrams(match: re.Match[str]) -> str:
    run = match.group()
    return " " + " ".join(run[i : i + 2] for i in range(max(len(run) - 1, 1))) + " "


class Analyzer:
    def __init__(self, language: str) -> None:
        self._cjk, self._english = language in CJK, language == "english"
        tokenizer = tantivy.Tokenizer.regex(r"\w+" if self._cjk else _WORD)
        builder = tantivy.TextAnalyzerBuilder(tokenizer).filter(tantivy.Filter.remove_long(_LONGEST))
        builder = builder.filter(tantivy.Filter.lowercase())
        if self._english:  # what a possessive leaves behind
            builder = builder.filter(tantivy.Filter.custom_stopword(["s"]))
        if language in STEMMED:
            if language not in _NO_STOP_LIST:
                builder = builder.filter(tantivy.Filter.stopword(language))
            builder = builder.filter(tantivy.Filter.stemmer(language))
        self.native = builder.build()
        self.word_id = lru_cache(1 << 15)(self._word_id)

    def _word_id(self, word: str) -> int:
        """-1 for a stop word, or one of several terms."""
        return term_id(terms[0]) if len(terms := self.native.analyze(word)) == 1 else -1

    def prepare(self, text: str) -> str:
        """What `native` must be given: tantivy has no bigram filter for scripts without spaces."""
        return _CJK_RUN.sub(_bigrams, text) if self._cjk else text

    def terms(self, text: str) -> list[str]:
        return self.native.analyze(self.prepare(text))

    def subject(self, query: str) -> list[str]:
        """A query's terms, without the words that only frame it. One in capitals, such as WHO, is taken for a name."""

        def kept(word: re.Match[str]) -> str:
            return word[0] if len(word[0]) > 1 and word[0].isupper() and not shouted else ""

        shouted = query.isupper()
        return (self._english and self.terms(_FRAME.sub(kept, query))) or self.terms(query)

    def positions(self, text: str) -> list[tuple[int, str]]:
        return [(token.position, token.text) for token in self.native.pre_tokenize(self.prepare(text)).tokens]

    def words(self, text: str) -> list[str]:
        """The distinct words as they are written, in order."""
        return [word for word in dict.fromkeys(re.findall(r"\w+", self.prepare(text))) if len(word) < _LONGEST]

    def spans(self, text: str) -> list[tuple[str, int, int]]:
        """Each term with the characters that it came from."""
        if not self._cjk:
            tokens = self.native.pre_tokenize(text).tokens
            return [(token.text, token.char_offset_from, token.char_offset_to) for token in tokens]
        others = self.native.pre_tokenize(_CJK_RUN.sub(lambda run: " " * len(run.group()), text)).tokens
        spans = [(token.text, token.char_offset_from, token.char_offset_to) for token in others]
        for run in _CJK_RUN.finditer(text):
            for start in range(run.start(), max(run.end() - 1, run.start() + 1)):
                end = min(start + 2, run.end())
                spans.append((text[start:end], start, end))
        return sorted(spans, key=lambda span: span[1])


@cache
def analyzer(language: str) -> Analyzer:
    return Analyzer(language)
