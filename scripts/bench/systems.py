"""Each system under test, set up as its own documentation shows hybrid search. Each returns the top ten ids."""

import json
import urllib.request
from unittest.mock import patch

from scripts.bench.common import MODEL, folder_bytes, whole_text


class System:
    url = None
    thread_safe = True

    def __init__(self, folder, url):
        self.folder, self.name = folder, f"bench-{folder.parent.name}-{folder.name}".lower()

    def search_many(self, queries):
        return list(map(self.search, queries))

    def lent(self, encode):
        """A context in which another function takes the place of the model's."""
        from sentence_transformers import SentenceTransformer

        def replacement(model, texts, *_, **options):
            return encode([texts])[0] if isinstance(texts, str) else encode(texts)

        return patch.object(SentenceTransformer, "encode", replacement)

    def _server(self, method, path):
        with urllib.request.urlopen(urllib.request.Request(self.url + path, method=method)) as reply:
            return json.load(reply)

    def disk(self):
        stats = self._server("GET", f"/{self.name}*/_stats/store") if self.url else None
        return folder_bytes(self.folder) + (stats["_all"]["primaries"]["store"]["size_in_bytes"] if stats else 0)

    def clear(self):
        for index in self._server("GET", f"/{self.name}*/_alias") if self.url else ():
            self._server("DELETE", f"/{index}")


class Ours(System):
    def load(self):
        from hybrid_es.encoders.models import DenseModel

        self.model = DenseModel.load(MODEL)

    def build(self, documents, spares=(), **options):
        from hybrid_es import HybridIndex

        self.index = HybridIndex.create(self.name, self.url, self.folder, **options)
        self.index._live.current._spares = spares
        self.index.add(documents)

    def open(self):
        from hybrid_es import HybridIndex

        self.index = HybridIndex.open(self.name, self.url, self.folder)

    def search(self, query):
        return [hit.id for hit in self.index.search(query).hits]

    def search_many(self, queries):
        return [[hit.id for hit in result.hits] for result in self.index.search_many(queries)]


class OursOnServer(Ours):
    def __init__(self, folder, url):
        super().__init__(folder, url)
        self.url = url


class Txtai(System):
    thread_safe = False  # searches from several threads crash it

    def load(self):
        from txtai import Embeddings

        self.embeddings = Embeddings(path=MODEL, hybrid=True, content=True)

    def lent(self, encode):
        return patch.object(type(self.embeddings.model), "encode", lambda model, texts, *_, **options: encode(texts))

    def build(self, documents):
        self.embeddings.index((document["id"], whole_text(document)) for document in documents)
        self.embeddings.save(str(self.folder))

    def open(self):
        from txtai import Embeddings

        self.embeddings = Embeddings().load(str(self.folder))

    def search(self, query):
        return [hit["id"] for hit in self.embeddings.search(query, 10)]

    def search_many(self, queries):
        return [[hit["id"] for hit in hits] for hits in self.embeddings.batchsearch(queries, 10)]


class LanceDB(System):
    def load(self):
        from lancedb.embeddings import get_registry

        self.function = get_registry().get("sentence-transformers").create(name=MODEL)
        self.width = self.function.ndims()

    def build(self, documents):
        import lancedb
        from lancedb.pydantic import LanceModel, Vector

        class Row(LanceModel):
            id: str
            text: str = self.function.SourceField()
            vector: Vector(self.width) = self.function.VectorField()

        self.table = lancedb.connect(self.folder).create_table("rows", schema=Row)
        self.table.add([{"id": document["id"], "text": whole_text(document)} for document in documents])
        self.table.create_fts_index("text")
        if len(documents) > 100_000:  # its docs advise a scan below that
            self.table.create_index(metric="cosine")

    def open(self):
        import lancedb

        self.table = lancedb.connect(self.folder).open_table("rows")

    def search(self, query):
        return self.table.search(query, query_type="hybrid").limit(10).to_arrow()["id"].to_pylist()


class Haystack(System):
    def __init__(self, folder, url):
        super().__init__(folder, url)
        self.url = url

    def load(self):
        from haystack_integrations.components.embedders import sentence_transformers as embedders
        from haystack_integrations.document_stores.opensearch import OpenSearchDocumentStore

        method = {"name": "hnsw", "engine": "lucene", "space_type": "cosinesimil"}
        self.store = OpenSearchDocumentStore(hosts=self.url, index=self.name, embedding_dim=384, method=method)
        self.embedder = embedders.SentenceTransformersDocumentEmbedder(model=MODEL, progress_bar=False)
        self.text_embedder = embedders.SentenceTransformersTextEmbedder(model=MODEL, progress_bar=False)
        self.embedder.warm_up()

    def build(self, documents):
        from haystack import Document

        for start in range(0, len(documents), 10_000):
            given = [Document(id=d["id"], content=whole_text(d)) for d in documents[start : start + 10_000]]
            self.store.write_documents(self.embedder.run(given)["documents"])

    def open(self):
        from haystack_integrations.components.retrievers.opensearch import OpenSearchHybridRetriever

        self.load()
        self.retriever = OpenSearchHybridRetriever(self.store, embedder=self.text_embedder, top_k=10)
        self.retriever.warm_up()

    def search(self, query):
        return [document.id for document in self.retriever.run(query=query)["documents"]]


class LangChain(System):
    def load(self):
        from langchain_huggingface import HuggingFaceEmbeddings

        self.embeddings = HuggingFaceEmbeddings(model_name=MODEL)

    def _join(self, store):
        from langchain_classic.retrievers import EnsembleRetriever
        from langchain_community.retrievers import BM25Retriever

        words = BM25Retriever.from_documents(store.get_by_ids(list(store.index_to_docstore_id.values())), k=10)
        self.retriever = EnsembleRetriever(retrievers=[words, store.as_retriever(search_kwargs={"k": 10})])

    def build(self, documents):
        from langchain_community.vectorstores import FAISS

        store = FAISS.from_texts(list(map(whole_text, documents)), self.embeddings, ids=[d["id"] for d in documents])
        store.save_local(self.folder)
        self._join(store)

    def open(self):
        from langchain_community.vectorstores import FAISS

        self.load()
        self._join(FAISS.load_local(self.folder, self.embeddings, allow_dangerous_deserialization=True))

    def search(self, query):
        return [document.id for document in self.retriever.invoke(query)[:10]]

    def search_many(self, queries):
        return [[document.id for document in found[:10]] for found in self.retriever.batch(queries)]


SYSTEMS = {
    "embedded": Ours,
    "server": OursOnServer,
    "txtai": Txtai,
    "LanceDB": LanceDB,
    "Haystack": Haystack,
    "LangChain": LangChain,
}
PACKAGES = [
    *("txtai", "lancedb", "haystack-ai", "opensearch-haystack", "sentence-transformers-haystack"),
    *("langchain-classic", "langchain-community", "langchain-huggingface", "rank-bm25"),
]
