"""The mapping of an index of ours, and the queries that we send. Pure functions."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from hybrid_es.core.analysis import CJK
from hybrid_es.core.documents import RESERVED
from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import (
    AROUND_NUMBERS,
    BOUNDS,
    CLAUSES,
    Filter,
    as_list,
    is_clause,
    is_date_math,
    looks_like_date,
    to_number,
)
from hybrid_es.core.settings import Settings
from hybrid_es.engines import server_vectors
from hybrid_es.engines.base import MAX_KEYWORD, TIE_BREAKER

KEY_FIELD = f"{RESERVED}.key"
_PLACEHOLDER = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_FRACTION = "".join(f"[.{'S' * digits}]" for digits in range(9, 0, -1))
_DATES = ("strict_date_optional_time", f"yyyy-MM-dd HH:mm[:ss{_FRACTION}][XXX][X]")  # the second is SQL's
_KEYWORD = {"type": "keyword", "ignore_above": MAX_KEYWORD}
_SUBFIELDS = {"date": {"type": "date", "format": "||".join(_DATES)}, "number": {"type": "double"}}
_SYNTAX = ("query_string", "simple_query_string")
_CODE = ("source", "wrapper", "regexp", "wildcard")


def keyword_with(subfield: str) -> dict[str, Any]:
    return {**_KEYWORD, "fields": {subfield: {**_SUBFIELDS[subfield], "ignore_malformed": True}}}


def index_body(settings: Settings, inherited: Mapping[str, Any], opensearch: bool) -> dict[str, Any]:
    """`inherited` holds the mappings of the generation before, so that no field changes its type."""
    # A keyword matches exactly whatever comes later, and a double never cuts a decimal short. The subfields keep what
    # those types lose: date arithmetic, and integers past 2^53. `widen` sends a filter to them.
    number = {"type": "double", "fields": {"exact": {"type": "keyword", "doc_values": False}}}
    templates = {"string": _KEYWORD, "date": keyword_with("date"), "long": number, "double": number}
    ours = {
        "key": {"type": "keyword", "index": False},
        "encoding": {"type": "binary"},
        **server_vectors.mapping(settings, opensearch),
    }
    analyzer = "cjk" if settings.language in CJK else settings.language
    properties = _without_text(inherited, settings, "")
    for field in settings.boosts:
        *parents, leaf = field.split(".")
        level = properties
        for parent in parents:
            level = level.setdefault(parent, {}).setdefault("properties", {})
        level[leaf] = {"type": "text", "analyzer": analyzer}
    similarity = {"default": {"type": "BM25", "k1": settings.k1, "b": settings.b}}
    knn = {"knn": True} if opensearch and "windows" in ours else {}
    return {
        "settings": {"index": {"number_of_shards": settings.shards, "similarity": similarity, **knn}},
        "mappings": {
            "_meta": {RESERVED: settings.to_dict()},
            "dynamic_date_formats": ["strict_date", "strict_date_time", *_DATES],
            "dynamic_templates": [{kind: {"match_mapping_type": kind, "mapping": m}} for kind, m in templates.items()],
            "properties": {**properties, RESERVED: {"dynamic": False, "properties": ours}},
        },
    }


def _without_text(properties: Mapping[str, Any], settings: Settings, prefix: str) -> dict[str, Any]:
    kept = {}
    for name, mapping in properties.items():
        if "properties" in mapping:
            kept[name] = {**mapping, "properties": _without_text(mapping["properties"], settings, f"{prefix}{name}.")}
        elif mapping.get("type") != "text":
            kept[name] = mapping
    return kept


def widen(filter: Any) -> Any:
    """For an index of ours: sends ranges and very large integers to the subfields that hold them."""
    if not is_clause(filter):
        return filter
    [(kind, body)] = filter.items()
    if kind == "bool":
        return {kind: {k: list(map(widen, as_list(v))) if k in CLAUSES else v for k, v in body.items()}}
    if kind in ("nested", "constant_score"):
        return {kind: {k: widen(v) if k in ("query", "filter") else v for k, v in body.items()}}
    for field, asked in body.items() if kind in ("range", "term", "terms") else ():
        if field.startswith("_") or field == "boost":
            continue
        if kind == "range":
            return _range(filter, field, asked) if isinstance(asked, dict) else filter
        values = [v for name, v in asked.items() if name != "boost"] if isinstance(asked, dict) else as_list(asked)
        if any(re.fullmatch(r"-?\d{16,}", str(value)) for value in values):
            return _prefer(filter, field, "exact", asked)
    return filter


def _range(clause: Filter, field: str, asked: dict[str, Any]) -> Filter:
    def words(low: str, high: str) -> Filter:
        """The keywords outside these two. Being lenient, it matches nothing in a field of numbers or dates."""
        outside = f'[* TO "{low}"] OR ["{high}" TO *]'
        return {"query_string": {"query": outside, "default_field": field, "lenient": True}}

    bounds = [asked[name] for name in BOUNDS if asked.get(name) is not None]
    if "format" in asked or any(is_date_math(bound) or re.match(r"\d.*\|\|", str(bound)) for bound in bounds):
        return _prefer(clause, field, "date", asked, words("-", "-"))
    if any(map(looks_like_date, bounds)):
        return _prefer(clause, field, "date", asked, words(*AROUND_NUMBERS))
    if bounds and None not in map(to_number, bounds):
        return _prefer(clause, field, "number", asked, words(*AROUND_NUMBERS))
    return clause


def _prefer(clause: Filter, field: str, subfield: str, asked: Any, *unless: Filter) -> Filter:
    """A value that the subfield lacks is judged by the field itself."""
    [kind], better = clause, f"{field}.{subfield}"
    otherwise = {"bool": {"filter": clause, "must_not": [{"exists": {"field": better}}, *unless]}}
    return {"bool": {"should": [{kind: {better: asked}}, otherwise]}}


def fill(template: Any, values: Mapping[str, Any], parents: tuple[str, ...] = ()) -> Any:
    """Replaces each string that is `{{name}}` with that value. The user's text never becomes syntax or code."""
    if isinstance(template, dict):
        return {name: fill(inner, values, (*parents, name)) for name, inner in template.items()}
    if isinstance(template, list):
        return [fill(inner, values, parents) for inner in template]
    if not isinstance(template, str) or not _PLACEHOLDER.search(template):
        return template
    if not (match := _PLACEHOLDER.fullmatch(template)):
        raise InputError(f"In bm25_query, a placeholder must be a whole string, not part of {template!r}.")
    if parents[-1:] == ("script",) or any(name in _CODE for name in parents[-2:]) or "regexp" in parents[-3:]:
        raise InputError(f"In bm25_query, {template} stands where it would be read as code or as a pattern.")
    if match[1] not in values:
        raise InputError(f"This index's bm25_query needs params={{{match[1]!r}: ...}}.")
    value = values[match[1]]
    if any(isinstance(item, dict | list) for item in as_list(value)):
        raise InputError(f"The parameter {match[1]!r} must be a string, a number, a boolean or a list of them.")
    if isinstance(value, str) and any(name in _SYNTAX for name in parents):
        value = re.sub(r"\b(AND|OR|NOT)\b", lambda word: word[0].lower(), re.sub("[<>]", " ", value))
        return re.sub(r'[-+=&|!(){}\[\]^"~*?:\\/]', r"\\\g<0>", value)
    return value


def check_template(template: Any) -> None:
    if template is None:
        return
    names = _PLACEHOLDER.findall(repr(template))
    if not isinstance(template, dict) or len(template) != 1 or "query" not in names:
        raise InputError('bm25_query must be one query clause that holds "{{query}}" where the text goes.')
    fill(template, dict.fromkeys(names, ""))


def in_nested(query: dict[str, Any], paths: tuple[str, ...]) -> dict[str, Any]:
    for path in reversed(paths):
        query = {"nested": {"path": path, "query": query, "score_mode": "max", "ignore_unmapped": True}}
    return query


def match(text: str, groups: Mapping[tuple[str, ...], list[str]], **options: Any) -> dict[str, Any]:
    """`groups` lists the boosted fields under each chain of nested paths."""
    asked = {"query": text, "tie_breaker": TIE_BREAKER, "lenient": True, **options}
    queries = [in_nested({"multi_match": {**asked, "fields": fields}}, paths) for paths, fields in groups.items()]
    return queries[0] if len(queries) == 1 else {"dis_max": {"queries": queries, "tie_breaker": TIE_BREAKER}}


def fields_in(indices: Mapping[str, Any]) -> dict[str, Any]:
    """`_fields_of` every index in a reply to `_mapping`."""
    return {k: v for index in indices.values() for k, v in _fields_of(index["mappings"].get("properties", {})).items()}


def _fields_of(properties: Mapping[str, Any], prefix: str = "", nested: tuple[str, ...] = ()) -> dict[str, Any]:
    """Each field's mapping, with its nested paths and the path of its values in `_source`."""
    fields: dict[str, Any] = {}
    for name, mapping in properties.items():
        path = prefix + name
        if "properties" in mapping:
            inner = (*nested, path) if mapping.get("type") == "nested" else nested
            fields |= _fields_of(mapping["properties"], path + ".", inner)
            continue
        fields[path] = {**mapping, "nested": nested, "source": mapping.get("path", path)}
        for subname, submapping in mapping.get("fields", {}).items():
            fields[f"{path}.{subname}"] = {**submapping, "nested": nested, "source": path}
    return fields
