"""The local catalogue: each document's version and encoding, in SQLite, shared by every process on the folder.

A row is never changed: a new version gets a new `slot`, and the old slot is logged in `removed`. Segments are built
from ranges of slots, so a searcher catches up by reading the slots and removals past those that it has.
"""

from __future__ import annotations

import os
import shutil
import sqlite3
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import orjson
import xxhash

from hybrid_es.core.errors import DamagedCacheError, EngineError, FormatError
from hybrid_es.core.files import disk_errors, locked

FORMAT = 1
BUCKET = 1024
UNPLACED = 0  # the part of a write of ours to an index of several shards, until the follower finds its shard
_ROWS_AT_ONCE = 128

_SCHEMA = f"""
PRAGMA page_size = 16384;
PRAGMA journal_mode = WAL;
BEGIN;
CREATE TABLE entries (slot INTEGER PRIMARY KEY AUTOINCREMENT, key TEXT UNIQUE, part INTEGER, seq INTEGER,
                      digest BLOB, content BLOB, checksum BLOB, encoding BLOB);
CREATE INDEX by_version ON entries (part, seq);
CREATE INDEX by_digest ON entries (digest);
CREATE TABLE removed (number INTEGER PRIMARY KEY AUTOINCREMENT, slot INTEGER);
CREATE TABLE parts (id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE, summary TEXT);
CREATE TABLE buckets (part INTEGER, bucket INTEGER, count INTEGER, total INTEGER, PRIMARY KEY (part, bucket));
CREATE TABLE segments (low INTEGER PRIMARY KEY, high INTEGER, size INTEGER, name TEXT, files TEXT);
CREATE TRIGGER added AFTER INSERT ON entries BEGIN
    INSERT INTO buckets VALUES (new.part, new.seq / {BUCKET}, 1, new.seq)
    ON CONFLICT (part, bucket) DO UPDATE SET count = count + 1, total = total + new.seq;
END;
CREATE TRIGGER dropped AFTER DELETE ON entries BEGIN
    INSERT INTO removed (slot) VALUES (old.slot);
    UPDATE buckets SET count = count - 1, total = total - old.seq WHERE part = old.part AND bucket = old.seq / {BUCKET};
    DELETE FROM buckets WHERE part = old.part AND bucket = old.seq / {BUCKET} AND count = 0;
END;
PRAGMA user_version = {FORMAT};
COMMIT;
"""


class Entry(NamedTuple):
    """`content` is a hash of the whole document, known only for writes made through this folder."""

    key: str
    part: int
    seq: int
    digest: bytes
    encoding: bytes
    content: bytes | None = None


def _checksum(key: str, seq: int, digest: bytes, encoding: bytes) -> bytes:
    return xxhash.xxh3_64_digest(key.encode() + digest + encoding, seed=seq)


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))


@cache
def _open_stores() -> weakref.WeakSet[Store]:
    """An SQLite connection must not cross a fork, so each is closed before one and opened again on next use."""
    stores: weakref.WeakSet[Store] = weakref.WeakSet()
    forking = threading.local()

    def before() -> None:
        forking.held = sorted(stores, key=id)
        for store in forking.held:
            store._lock.acquire()
            store.close()

    def after() -> None:
        while forking.held:
            forking.held.pop()._lock.release()

    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=before, after_in_parent=after, after_in_child=after)
    return stores


class Store:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._file = folder / "catalogue.sqlite"
        self._lock = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._writes = 0
        self._inode: int | None = None
        _open_stores().add(self)

    def _connect(self) -> sqlite3.Connection:
        if not self._file.exists():
            with locked(self.folder.with_suffix(".lock")):
                if not self._file.exists():
                    shutil.rmtree(self.folder, ignore_errors=True)
                    self.folder.mkdir()
                    draft = sqlite3.connect(self.folder / "draft")
                    draft.executescript(_SCHEMA)
                    draft.close()
                    (self.folder / "draft").rename(self._file)
        self.check_in_place()
        self._inode = self._file.stat().st_ino
        connection = sqlite3.connect(self._file, timeout=120, isolation_level=None, check_same_thread=False)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        if FORMAT < version < 1000:
            raise FormatError(
                f"The vector cache in {self.folder} has format {version}, and this hybrid_es reads format {FORMAT}. "
                "It was left untouched. Upgrade hybrid_es, or use another data_dir."
            )
        if version != FORMAT:
            raise DamagedCacheError(f"{self._file} has no valid format version.")
        # A power cut may lose the last writes. They are followed again.
        for setting in ("synchronous = NORMAL", "temp_store = MEMORY", "cache_size = -16384"):
            connection.execute(f"PRAGMA {setting}")
        self._writes += 1
        return connection

    @contextmanager
    def _use(self, begin: str | None = None) -> Iterator[sqlite3.Connection]:
        with self._lock, disk_errors(self.folder):
            try:
                db = self._connection = self._connection or self._connect()
                if begin is None or db.in_transaction:
                    yield db
                    return
                db.execute(begin)
                with db:
                    yield db
            except sqlite3.DatabaseError as error:
                if (getattr(error, "sqlite_errorcode", 0) or 0) & 0xFF in _ENVIRONMENT:
                    raise EngineError(f"Cannot use the vector cache in {self.folder}: {error}.") from error
                raise DamagedCacheError(f"{self._file}: {error}") from error

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        with self._use("BEGIN IMMEDIATE") as db:
            self._writes += 1
            yield db

    def reading(self) -> Any:
        """Every read inside sees one state."""
        return self._use("BEGIN")

    def query(self, sql: str, *values: object) -> list[Any]:
        with self._use() as db:
            return db.execute(sql, values).fetchall()

    def _among(self, sql: str, values: Sequence[object]) -> Iterator[Any]:
        for start in range(0, len(values), 900):
            some = values[start : start + 900]
            yield from self.query(sql.format(_marks(some)), *some)

    def revision(self) -> tuple[int, int]:
        """Changes with every write, by any process."""
        with self._use() as db:
            return db.execute("PRAGMA data_version").fetchone()[0], self._writes

    def check_in_place(self) -> None:
        if self._inode is not None and (not self._file.exists() or self._file.stat().st_ino != self._inode):
            raise DamagedCacheError(f"{self._file} was removed or replaced.")

    def discard(self) -> None:
        """Removes the folder, unless another process has already put a new one there."""
        with self._lock, disk_errors(self.folder), locked(self.folder.with_suffix(".lock")):
            if self._file.exists() and self._file.stat().st_ino == self._inode:
                shutil.rmtree(self.folder, ignore_errors=True)

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    # Entries

    def put(self, entries: Sequence[Entry], replacing: Iterable[int] = ()) -> int:
        """Keeps the newer version of each document, after dropping the slots in `replacing`. Counts those taken."""
        with self.writing() as db:
            db.executemany("DELETE FROM entries WHERE slot = ?", [(slot,) for slot in replacing])
            held = "SELECT key, part, seq, digest, content FROM entries WHERE key IN ({})"
            old = {key: rest for key, *rest in self._among(held, [entry.key for entry in entries])}
            rows = []
            for key, part, seq, digest, encoding, content in entries:
                if key in old:
                    old_part, old_seq, old_digest, old_content = old[key]
                    comparable = part == old_part or UNPLACED in (part, old_part)
                    if comparable and seq < old_seq:
                        continue
                    if comparable and seq == old_seq and digest == old_digest:
                        content = content or old_content
                        if part in (old_part, UNPLACED):
                            db.execute("UPDATE entries SET content = ? WHERE key = ?", (content, key))
                            continue
                rows.append((key, part, seq, digest, content, _checksum(key, seq, digest, encoding), encoding))
            db.executemany("DELETE FROM entries WHERE key = ?", [row[:1] for row in rows if row[0] in old])
            for some in (rows[start : start + _ROWS_AT_ONCE] for start in range(0, len(rows), _ROWS_AT_ONCE)):
                # After a failover or a restore, a sequence number may have gone to another document.
                for part in {row[1] for row in some} - {UNPLACED}:
                    seqs = [row[2] for row in some if row[1] == part]
                    db.execute(f"DELETE FROM entries WHERE part = ? AND seq IN ({_marks(seqs)})", (part, *seqs))
                values = ",".join(["(NULL, ?, ?, ?, ?, ?, ?, ?)"] * len(some))
                db.execute(f"INSERT INTO entries VALUES {values}", [value for row in some for value in row])
            return len(rows)

    def remove(self, deletions: dict[str, int]) -> None:
        """Drops each key's entry if it is older than its deletion."""
        with self.writing() as db:
            db.executemany("DELETE FROM entries WHERE key = ? AND seq < ?", deletions.items())

    def _verified(self, key: Any, seq: Any, digest: Any, encoding: Any, checksum: Any) -> None:
        try:
            if _checksum(key, seq, digest, encoding) == checksum:
                return
        except (TypeError, AttributeError):
            pass
        raise DamagedCacheError(f"{self._file} holds a garbled row.")

    def encodings(self, digests: Sequence[bytes]) -> dict[bytes, bytes]:
        found = {}
        sql = "SELECT key, seq, digest, encoding, checksum FROM entries WHERE slot IN "
        for row in self._among(sql + "(SELECT max(slot) FROM entries WHERE digest IN ({}) GROUP BY digest)", digests):
            self._verified(*row)
            found[row[2]] = row[3]
        return found

    def contents(self, keys: Sequence[str], parts: Sequence[int]) -> dict[str, tuple[int, bytes | None]]:
        """Of those that are in these parts, or are still unplaced."""
        rows = self._among("SELECT key, part, seq, content FROM entries WHERE key IN ({})", keys)
        return {key: (seq, content) for key, part, seq, content in rows if part == UNPLACED or part in parts}

    def rows(self, low: int, high: int) -> Iterator[tuple[int, str, int, int, bytes]]:
        """Slot, key, part, seq and encoding, for `low <= slot < high`."""
        columns = "slot, part, key, seq, digest, encoding, checksum"
        while page := self.query(f"SELECT {columns} FROM entries WHERE slot >= ? AND slot < ? LIMIT 1024", low, high):
            for slot, part, key, seq, digest, encoding, checksum in page:
                self._verified(key, seq, digest, encoding, checksum)
                yield slot, key, part, seq, encoding
            low = page[-1][0] + 1

    def counters(self) -> tuple[int, int]:
        """The last slot, and the number of the last removal."""
        last = dict(self.query("SELECT name, seq FROM sqlite_sequence"))
        return last.get("entries", 0), last.get("removed", 0)

    # Partitions

    def part(self, name: str) -> tuple[int, list[Any] | None]:
        """The partition's number here, and its summary when it was last followed to the end."""
        if not (rows := self.query("SELECT id, summary FROM parts WHERE name = ?", name)):
            with self.writing() as db:
                db.execute("INSERT OR IGNORE INTO parts (name) VALUES (?)", (name,))
            return self.part(name)
        try:
            return rows[0][0], rows[0][1] and orjson.loads(rows[0][1])
        except orjson.JSONDecodeError as error:
            raise DamagedCacheError(f"{self._file} holds a garbled row.") from error

    def parts(self) -> dict[str, int]:
        return dict(self.query("SELECT name, id FROM parts"))

    def finish(self, part: int, summary: Sequence[object]) -> None:
        with self.writing() as db:
            db.execute("UPDATE parts SET summary = ? WHERE id = ?", (orjson.dumps(list(summary)), part))

    def forget(self, part: int) -> int:
        with self.writing() as db:
            db.execute("DELETE FROM parts WHERE id = ?", (part,))
            return db.execute("DELETE FROM entries WHERE part = ?", (part,)).rowcount

    def buckets(self, part: int, width: int) -> dict[int, tuple[int, int]]:
        """As `Engine.histogram`. `width` is a multiple of BUCKET."""
        sql = "SELECT bucket / ? AS wide, sum(count), sum(total) FROM buckets WHERE part = ? GROUP BY wide"
        return {bucket: (count, total) for bucket, count, total in self.query(sql, width // BUCKET, part)}

    def slots(self, part: int, low: int, high: int) -> dict[int, int]:
        """Slots by sequence number, for `low <= seq < high`."""
        return dict(
            self.query("SELECT seq, slot FROM entries WHERE part = ? AND seq >= ? AND seq < ?", part, low, high)
        )

    def versions(self, slots: Sequence[int]) -> list[tuple[int, str, int]]:
        """Slot, key and seq of those that are still held."""
        return list(self._among("SELECT slot, key, seq FROM entries WHERE slot IN ({})", slots))

    def __len__(self) -> int:
        return int(self.query("SELECT total(count) FROM buckets")[0][0])


# Trouble with the disk or its locks, which rebuilding would not cure.
_ENVIRONMENT = (
    *(sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED, sqlite3.SQLITE_NOMEM, sqlite3.SQLITE_READONLY, sqlite3.SQLITE_IOERR),
    *(sqlite3.SQLITE_FULL, sqlite3.SQLITE_CANTOPEN, sqlite3.SQLITE_PERM, sqlite3.SQLITE_PROTOCOL),
)
