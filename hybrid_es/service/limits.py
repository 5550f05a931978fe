"""What one request, and one worker, may be asked to do."""

from __future__ import annotations

from dataclasses import dataclass

MAX_HEADER_BYTES = 64_000
MAX_REQUEST_BYTES = 1_000_000
MAX_NESTING = 32
MAX_HITS = 1000  # of a page, and of a leg's candidates
MAX_BATCH_HITS = 10_000
MAX_RERANK = 200  # of a query, and of a batch's queries together
MAX_QUERIES = 100
MAX_DOCUMENTS = 10_000
MAX_NAMES = 50
MAX_TIMEOUT = 60


@dataclass(frozen=True, kw_only=True)
class Limits:
    """One worker admits `concurrency` requests, of which writes may be half, rounded up.

    `threads` of each route run at once: more would only fight over the interpreter, and starve the event loop.
    """

    concurrency: int = 64
    threads: int = 8
    upload_bytes: int = 10_000_000
    body_seconds: float = 30.0
    wait_seconds: float = 30.0
