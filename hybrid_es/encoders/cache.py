"""The folder of exported models, shared by every index of this user."""

from __future__ import annotations

import logging
import shutil
from pathlib import Path
from typing import Any

import platformdirs
import xxhash

from hybrid_es.core.errors import FormatError
from hybrid_es.core.files import checksum, disk_errors, locked, read_json
from hybrid_es.encoders.runtime import Child

log = logging.getLogger(__name__)
_LAYOUT = 3


class Export:
    """A model's export, made on first use and again if a file of it is damaged."""

    def __init__(self, kind: str, name: str, revision: str | None) -> None:
        self._source = (kind, name, revision)
        files = sorted(path for path in Path(name).rglob("*") if path.is_file()) if Path(name).is_dir() else []
        stamps = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
        root = platformdirs.user_cache_path("hybrid_es") / "models"

        def folder(revision: str | None) -> Path:
            key = xxhash.xxh3_64_hexdigest(repr((_LAYOUT, kind, name, revision, stamps)).encode())
            return root / f"{Path(name).name[:60]}-{key}"

        # The export made when no revision was asked for usually is the one that the index then pinned.
        self.folder = folder(None)
        self.manifest = self._read()
        if revision and self.manifest.get("revision") != revision:
            self.folder = folder(revision)
            self.manifest = self._read()
        self.file("tokenizer.json")

    def has(self, name: str) -> bool:
        return name in self.manifest["files"]

    def file(self, name: str) -> Path:
        if not self._intact(name):
            with disk_errors(self.folder.parent), locked(self.folder.with_name(self.folder.name + ".lock")):
                self.manifest = self._read()
                if not self._intact(name):
                    self._export()
        return self.folder / name

    def _read(self) -> dict[str, Any]:
        try:
            return dict(read_json(self.folder / "manifest.json"))
        except (OSError, FormatError):
            return {}

    def _intact(self, name: str) -> bool:
        path = self.folder / name
        return bool(self.manifest and path.exists() and checksum(path) == self.manifest["files"][name])

    def _export(self) -> None:
        log.info("Preparing the model %s; this happens once.", self._source[1])
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        child = Child(*self._source)
        try:
            child.ask({"export": str(self.folder)})  # the manifest is written last
        except BaseException:
            shutil.rmtree(self.folder, ignore_errors=True)
            raise
        finally:
            child.close()
        self.manifest = self._read()
