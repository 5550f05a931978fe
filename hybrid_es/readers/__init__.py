"""Files, folders and DataFrames, as documents."""

from hybrid_es.readers.documents import Reader, read_documents
from hybrid_es.readers.sources import Row, Source

__all__ = ["Reader", "Row", "Source", "read_documents"]
