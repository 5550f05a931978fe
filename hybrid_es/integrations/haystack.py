"""A Haystack retriever. It needs the extra `haystack`."""

# Annotations are not postponed here, as Haystack reads those of `run` to type the component's sockets.

import asyncio
import os
import threading
from typing import Any, Self
from urllib.parse import urlsplit

from hybrid_es import HybridIndex, InputError, Recipe
from hybrid_es.core.documents import RESERVED
from hybrid_es.core.filters import Filter, all_of, looks_like_date
from hybrid_es.index.options import Folder
from hybrid_es.integrations.conditions import compare, every, none, some
from hybrid_es.integrations.retrieving import needing, retrieve

with needing("haystack"):
    from haystack import Document, component, default_from_dict, default_to_dict
    from haystack.document_stores.types import FilterPolicy
    from haystack.errors import FilterError
    from haystack.utils import Secret

_COMPARISONS = {"==": "eq", "!=": "ne", ">": "gt", ">=": "gte", "<": "lt", "<=": "lte", "in": "in", "not in": "nin"}


class BadFilterError(InputError, FilterError):
    """Both ours and Haystack's, so that a handler for either catches it."""


def _comparison(index: HybridIndex, field: str, operator: str, value: Any) -> Filter:
    if operator.endswith("in") and not isinstance(value, list):
        raise BadFilterError(f"The filter on {field!r} needs a list for {operator!r}, not {value!r:.80}.")
    if operator[0] in "<>" and isinstance(value, str) and not looks_like_date(value):
        raise BadFilterError(f"The filter on {field!r} needs a number or an ISO date, not {value!r:.80}.")
    if field == "content":
        raise BadFilterError("content is split into words, and has no exact value to filter on. Filter on meta or id.")
    try:
        return compare(index, "_id" if field == "id" else field.removeprefix("meta."), _COMPARISONS[operator], value)
    except InputError as error:
        raise BadFilterError(str(error)) from None


def to_filter(index: HybridIndex, filters: Any) -> Filter:
    match filters:
        case {"field": str(field), "operator": str(operator), "value": value} if operator in _COMPARISONS:
            return _comparison(index, field, operator, value)
        case {"operator": "AND" | "OR" | "NOT" as operator, "conditions": list(conditions)}:
            parts = [to_filter(index, condition) for condition in conditions]
            return some(parts) if operator == "OR" else every(parts) if operator == "AND" else none([every(parts)])
    raise BadFilterError(
        f"A filter has a field, an operator ({', '.join(_COMPARISONS)}) and a value, "
        f"or an operator (AND, OR, NOT) and conditions, not {filters!r:.200}."
    )


@component
class HybridRetriever:
    """The best `top_k` documents or, with `passages`, passages. `search_kwargs` go to `HybridIndex.search`.

    `index` is an open `HybridIndex`, or a name to open on first use. A pipeline can be saved only with a name.
    """

    def __init__(
        self,
        index: HybridIndex | str,
        *,
        url: str | None = None,
        data_dir: Folder | None = None,
        api_key: Secret | None = None,
        user: str | None = None,
        password: Secret | None = None,
        ca_certs: Folder | None = None,
        cloud_id: str | None = None,
        filters: dict[str, Any] | None = None,
        filter_policy: FilterPolicy | str = FilterPolicy.REPLACE,
        top_k: int = 10,
        passages: bool = False,
        search_kwargs: dict[str, Any] | None = None,
    ) -> None:
        if not all(isinstance(secret, Secret | None) for secret in (api_key, password)):
            raise InputError('api_key and password are Secrets, such as Secret.from_env_var("ES_API_KEY").')
        if (user is None) != (password is None):
            raise InputError("user and password go together.")
        place = {"url": url, "data_dir": data_dir, "ca_certs": ca_certs, "cloud_id": cloud_id}
        self._place: dict[str, Any] = {name: os.fspath(value) for name, value in place.items() if value is not None}
        if isinstance(index, HybridIndex) and (self._place or api_key or user):
            raise InputError("An open index knows where it is. Give its name, or leave out the connection's options.")
        self.index, self.api_key, self.user, self.password = index, api_key, user, password
        self.filters, self.top_k, self.passages, self.search_kwargs = filters, top_k, passages, search_kwargs or {}
        self.filter_policy = FilterPolicy.from_str(filter_policy) if isinstance(filter_policy, str) else filter_policy
        self._opened: HybridIndex | None = None
        self._lock = threading.Lock()

    def _handle(self) -> HybridIndex:
        if isinstance(self.index, HybridIndex):
            return self.index
        with self._lock:
            if self._opened is None:
                credentials: dict[str, Any] = {
                    "api_key": self.api_key and self.api_key.resolve_value(),
                    "basic_auth": self.password and (self.user, self.password.resolve_value()),
                }
                self._opened = HybridIndex.open(self.index, **self._place, **credentials)
            return self._opened

    def warm_up(self) -> None:
        self._handle()

    def close(self) -> None:
        """Closes only an index that this retriever opened."""
        with self._lock:
            if self._opened is not None:
                self._opened.close()
            self._opened = None

    def to_dict(self) -> dict[str, Any]:
        """Holds no credential: a `Secret` is saved as the name of its variable."""
        if isinstance(self.index, HybridIndex):
            raise InputError(f'An open index cannot be saved. Give its name: HybridRetriever("{self.index.name}").')
        if "@" in urlsplit(self._place.get("url", "")).netloc:
            raise InputError("A URL that holds credentials is never saved. Give user= and password= in their place.")
        options = dict(self.search_kwargs)
        if not isinstance(fusion := options.get("fusion"), str | None):
            options["fusion"] = (fusion if isinstance(fusion, Recipe) else Recipe(fusion, identifiers=False)).to_dict()
        return default_to_dict(
            self,
            index=self.index,
            **self._place,
            api_key=self.api_key,
            user=self.user,
            password=self.password,
            filters=self.filters,
            filter_policy=self.filter_policy.value,
            top_k=self.top_k,
            passages=self.passages,
            search_kwargs=options,
        )

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Self:
        retriever = default_from_dict(cls, data)
        if isinstance(fusion := retriever.search_kwargs.get("fusion"), dict):
            retriever.search_kwargs = {**retriever.search_kwargs, "fusion": Recipe.from_dict(fusion)}
        return retriever

    @component.output_types(documents=list[Document])
    def run(
        self, query: str, filters: dict[str, Any] | None = None, top_k: int | None = None
    ) -> dict[str, list[Document]]:
        """Under `FilterPolicy.MERGE`, both these `filters` and the retriever's own must hold."""
        index = self._handle()
        chosen = [self.filters, filters] if self.filter_policy == FilterPolicy.MERGE else [filters or self.filters]
        found = retrieve(
            index,
            query,
            count=self.top_k if top_k is None else top_k,
            passages=self.passages,
            filter=all_of(*(to_filter(index, given) for given in chosen if given)),
            options=self.search_kwargs,
        )
        return {
            "documents": [
                Document(
                    id=item.id, content=item.text, score=item.score, meta={**item.metadata, RESERVED: item.details}
                )
                for item in found
            ]
        }

    @component.output_types(documents=list[Document])
    async def run_async(
        self, query: str, filters: dict[str, Any] | None = None, top_k: int | None = None
    ) -> dict[str, list[Document]]:
        return await asyncio.to_thread(self.run, query, filters, top_k)
