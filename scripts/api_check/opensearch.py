"""OpenSearch's specification, as the TypeScript types that its client generates from it. The compiler judges.

The types name no routes, so an API is known by Elasticsearch's name for its route.
"""

import json
import re
import subprocess
from collections.abc import Callable
from pathlib import Path

from api_check.recording import Read, Sent

_PREAMBLE = """\
import * as API from './opensearch-3/api/index'
import * as Bulk from './opensearch-3/api/_types/_core.bulk'
import * as Common from './opensearch-3/api/_types/_common'
type Has<T, Trail> = 0 extends 1 & T ? true : Trail extends [infer Step, ...infer Rest]
  ? (T extends unknown ? (Step extends keyof T ? Has<NonNullable<T[Step]>, Rest> : never) : never) : true
"""

# Where the types are wrong. The first three deny what OpenSearch takes, and the last would let any field of a hit pass.
_ERRATA = [
    ("_common.aggregations", "type TermsAggregationFields = {", "type TermsAggregationFields = { field?: string;"),
    ("_core.msearch", "type MultisearchBody = {", "type MultisearchBody = { aggs?: MultisearchBody['aggregations'];"),
    ("indices._common", "  bm25?: IndexSettingsSimilarityBm25;", "  default?: Partial<IndexSettingsSimilarityBm25>;"),
    ("_core.search", "  [key: string]: any | Record<string, any>;", ""),
]


class OpenSearchSpec:
    def __init__(self, folder: Path, api: Callable[[str, str], str]) -> None:
        self._folder, self._api = folder, api
        for name, wrong, right in _ERRATA:
            file = folder / "opensearch-3" / "api" / "_types" / f"{name}.d.ts"
            file.write_text(file.read_text().replace(wrong, right))

    def _statement(self, item: Sent | Read) -> str:
        name = self._api(item.method, item.path)
        api = "API." + "_".join(part.title().replace("_", "") for part in name.split("."))
        if isinstance(item, Read):
            reply = "Common.ErrorResponseBase" if item.failed else f"{api}_ResponseBody"
            return f"{{ const read: Has<{reply}, {json.dumps(item.trail)}> = true }}"
        query = f"const query: Partial<{api}_Request> = {json.dumps(item.query)}"
        # The type of a bulk body also takes documents, and so anything at all.
        body = "(Bulk.OperationContainer | Bulk.UpdateAction)[]" if name == "bulk" else f"{api}_Request['body']"
        return f"{{ {query} }}" if item.body is None else f"{{ {query}; const body: {body} = {json.dumps(item.body)} }}"

    def objections(self, items: list[Sent | Read]) -> list[str]:
        """For each item, what is wrong with it, or an empty string."""
        (self._folder / "check.ts").write_text(_PREAMBLE + "\n".join(map(self._statement, items)))
        options = ["--noEmit", "--strict", "--skipLibCheck", "--target", "es2022", "--moduleResolution", "bundler"]
        compiler = ["node", "typescript/bin/tsc", *options, "--pretty", "false", "check.ts"]
        done = subprocess.run(compiler, cwd=self._folder, stdout=subprocess.PIPE, text=True)
        errors = re.findall(r"(?m)^check\.ts\((\d+),\d+\): error (.*(?:\n .*)*)", done.stdout)
        objections = {int(line) - _PREAMBLE.count("\n") - 1: text for line, text in errors}
        if not objections or min(objections) < 0:
            raise SystemExit(f"The compiler did not judge the requests:\n{done.stdout}")
        return [objections.get(number, "") for number in range(len(items))]
