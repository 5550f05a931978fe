"""Writes the fixtures of today's format. Run it once for each new format: python -m tests.formats.make URL"""

import json
import shutil
import sys
import tempfile
from pathlib import Path

from hybrid_es import RRF, HybridIndex
from hybrid_es.core.settings import FORMAT
from hybrid_es.vectors import segments
from tests.support import PETS, Http

if __name__ == "__main__":
    segments.PUBLISH_AT, out, http = 2, Path(__file__).with_name(str(FORMAT)), Http(sys.argv[1])
    with tempfile.TemporaryDirectory() as folder:
        with HybridIndex.create("pets", data_dir=folder, text_fields=["title^2", "text"]) as index:
            index.add(PETS)
            index.save_recipe(RRF(k=20))
        out.mkdir()
        for part in ("embedded", "vectors"):
            shutil.make_archive(out / part, "zip", folder, part)
        with HybridIndex.open("pets", data_dir=folder) as index:
            index.reindex(url=sys.argv[1])
        [index] = http("GET", "/pets").values()
        documents = {hit["_id"]: hit["_source"] for hit in http("GET", "/pets/_search")["hits"]["hits"]}
        stored = {"mappings": index["mappings"], "similarity": index["settings"]["index"]["similarity"]}
        (out / "server.json").write_text(json.dumps(stored | {"documents": documents}, indent=1) + "\n")
        HybridIndex.drop("pets", sys.argv[1], folder)
