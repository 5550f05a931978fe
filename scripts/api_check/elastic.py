"""Elasticsearch's specification: the schema.json from which its clients and its API reference are generated."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from api_check.recording import ANYTHING, Read, Sent

Type = dict[str, Any]
_BUILT_IN = {"string": (str,), "number": (int, float), "boolean": (bool,), "null": (type(None),)}


def _named(namespace: str, name: str) -> Type:
    return {"kind": "instance_of", "type": {"namespace": namespace, "name": name}}


def _key(name: dict[str, str]) -> tuple[str, str]:
    return name["namespace"], name["name"]


def _bound(type: Any, arguments: dict[tuple[str, str], Type]) -> Any:
    """`type`, with its generic parameters filled in."""
    if isinstance(type, list):
        return [_bound(inner, arguments) for inner in type]
    if not isinstance(type, dict) or not arguments:
        return type
    if type.get("kind") == "instance_of" and _key(type["type"]) in arguments:
        return arguments[_key(type["type"])]
    return {name: _bound(inner, arguments) for name, inner in type.items()}


class ElasticSpec:
    def __init__(self, schema: Path) -> None:
        model = json.loads(schema.read_bytes())
        self._types = {_key(type["name"]): type for type in model["types"]}
        routes = [(url, endpoint) for endpoint in model["endpoints"] for url in endpoint["urls"]]
        self._routes = [
            (re.compile(re.sub(r"\{\w+\}", "[^/_][^/]*", url["path"])), url["methods"], endpoint)
            for url, endpoint in routes
            if "deprecation" not in url and "deprecation" not in endpoint
        ]
        self._sending = True

    def _endpoint(self, method: str, path: str) -> Any:
        return next((e for pattern, methods, e in self._routes if method in methods and pattern.fullmatch(path)), None)

    def api(self, method: str, path: str) -> str:
        return (self._endpoint(method, path) or {"name": "unknown"})["name"]

    def objections(self, items: list[Sent | Read]) -> list[str]:
        """For each item, what is wrong with it, or an empty string."""
        return ["; ".join(self._objections(item)) for item in items]

    def _objections(self, item: Sent | Read) -> Iterator[str]:
        self._sending = isinstance(item, Sent)
        if (endpoint := self._endpoint(item.method, item.path)) is None:
            yield "there is no such route, or it is deprecated"
        elif isinstance(item, Sent):
            request = self._types[_key(endpoint["request"])]
            common = self._types["_spec_utils", "CommonQueryParameters"]["properties"]
            yield from self._object(item.query, {"properties": request["query"] + common}, "query")
            yield from self._body(item.body, request["body"])
        else:
            value = item.value
            for step in reversed(item.trail):
                value = [value] if step == 0 else {step: value}
            if item.failed:
                yield from self._check(value, _named("_types", "ErrorResponseBase"), "error")
            else:
                yield from self._body(value, self._types[_key(endpoint["response"])]["body"])

    def _body(self, value: Any, body: Type) -> Iterator[str]:
        if body["kind"] == "no_body":
            yield from [] if value is None else ["it takes no body"]
        elif body["kind"] == "value":
            yield from self._check(value, body["value"], "body")
        else:
            yield from self._object(value or {}, body, "body")

    def _definition(self, reference: Type) -> Any:
        if (definition := self._types.get(_key(reference["type"]))) is None:
            return None
        parameters = map(_key, definition.get("generics", []))
        return _bound(definition, dict(zip(parameters, reference.get("generics", []), strict=False)))

    def _check(self, value: Any, type: Type, at: str) -> Iterator[str]:
        kind, wrong = type["kind"], [f"{at} cannot be {value!r:.60}"]
        if value is ANYTHING or kind == "user_defined_value":
            return
        if kind == "literal_value":
            yield from [] if value == type["value"] else wrong
        elif kind == "union_of":
            tries = [list(self._check(value, member, at)) for member in type["items"]]
            yield from min(tries, key=lambda faults: (len(faults), -len("".join(faults))))  # the nearest miss
        elif kind == "array_of" and isinstance(value, list):
            for item in value:
                yield from self._check(item, type["value"], f"{at}[]")
        elif kind == "dictionary_of" and isinstance(value, dict):
            for name, item in value.items():
                yield from self._check(name, type["key"], f"a key of {at}")
                yield from self._check(item, type["value"], f"{at}.{name}")
        elif kind != "instance_of":
            yield from wrong
        elif type["type"]["namespace"] == "_builtins":
            yield from [] if value.__class__ in _BUILT_IN.get(type["type"]["name"], ()) else wrong
        elif (definition := self._definition(type)) is None:  # a user's document; a recorded bulk has none whole
            yield from wrong if self._sending and at == "body[]" else []
        elif definition["kind"] == "type_alias":
            yield from self._check(value, definition["type"], at)
        elif definition["kind"] == "enum":
            names = [name for member in definition["members"] for name in (member["name"], *member.get("aliases", ()))]
            yield from [] if (str(value).lower() if isinstance(value, bool) else value) in names else wrong
        elif isinstance(value, dict):
            yield from self._object(value, definition, at)
        elif "shortcutProperty" in definition:
            yield from self._object({definition["shortcutProperty"]: value}, definition, at)
        else:
            yield from wrong

    def _object(self, value: dict[str, Any], definition: Any, at: str) -> Iterator[str]:
        known: dict[str, Any] = {}
        others = None
        while definition:
            for field in definition["properties"]:
                known = dict.fromkeys([field["name"], *field.get("aliases", ())], field) | known
            for behavior in definition.get("behaviors", ()):
                if behavior["type"]["name"].startswith("AdditionalPropert"):
                    others = others or behavior["generics"][1]
            definition = "inherits" in definition and self._definition(definition["inherits"])
        if self._sending and others and others["kind"] == "user_defined_value":  # or a misspelt setting would pass
            others = None
        for name, item in value.items():
            if name not in known and not others:
                yield f"{at} has no field {name}"
            elif "deprecation" in known.get(name, {}):
                yield f"{at}.{name} is deprecated"
            else:
                yield from self._check(item, known[name]["type"] if name in known else others, f"{at}.{name}")
        for field in known.values() if self._sending else ():
            if field["required"] and not value.keys() & {field["name"], *field.get("aliases", ())}:
                yield f"{at} lacks {field['name']}"
