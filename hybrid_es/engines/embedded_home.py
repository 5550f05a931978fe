"""An embedded index's folder: `index.json` names the generation whose subfolder holds the documents."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from hybrid_es.core.errors import IndexExistsError, IndexNotFoundError, InputError, MovedError, ReadOnlyError
from hybrid_es.core.files import disk_errors, locked, read_json, write_json
from hybrid_es.core.settings import Settings, new_generation
from hybrid_es.engines.base import cache_folder
from hybrid_es.engines.embedded import EmbeddedEngine, create_folder


class EmbeddedHome:
    place = "embedded"

    def __init__(self, name: str, data_dir: Path) -> None:
        self.name = name
        self._folder = data_dir / "embedded" / name
        self._cache = cache_folder(data_dir, self)
        self._settings = self._folder / "index.json"
        self._moved = self._folder / "moved.json"
        self.description = f"embedded, in {self._folder}"

    def read(self) -> Settings:
        with disk_errors(self._folder):
            try:
                return Settings.from_dict(read_json(self._settings), self.name)
            except FileNotFoundError:
                raise IndexNotFoundError(
                    f'There is no index "{self.name}" in {self._folder.parent}. If it is on a server, give its URL.'
                ) from None

    def check_free(self) -> None:
        if self._settings.exists() or any(self._folder.glob("*/*.store")):
            raise IndexExistsError(f'Index "{self.name}" already exists in {self._folder}. Open it, or drop it.')

    def resolve(self, settings: Settings) -> Settings:
        raise InputError("attach needs the URL of a server, or a client.")

    def create(self, settings: Settings) -> None:
        with disk_errors(self._folder), locked(self._folder.parent / "_create.lock"):
            self.check_free()
            self._make(settings)
            self.save(settings)

    def _make(self, settings: Settings) -> None:
        for option in ("k1", "b", "bm25_query", "dense_home", "sparse_home", "shards"):
            if getattr(settings, option) != (default := getattr(Settings, option)):
                raise InputError(f"The embedded engine's {option} is fixed at {default!r}. To change it, use a server.")
        create_folder(self._folder / settings.generation, settings)

    def save(self, settings: Settings) -> None:
        with disk_errors(self._folder):
            write_json(self._settings, settings.to_dict())

    def engine(self, settings: Settings) -> EmbeddedEngine:
        def check_writable() -> None:
            if self.read().generation != settings.generation:
                raise MovedError(f'Index "{self.name}" was rebuilt.')
            if self._moved.exists():
                raise ReadOnlyError(
                    f'Index "{self.name}" was moved to the {read_json(self._moved)}. Write to it there.'
                )

        return self._engine(settings, check_writable)

    def _engine(self, settings: Settings, check_writable: Callable[[], None]) -> EmbeddedEngine:
        folder, cache = self._folder / settings.generation, self._cache / settings.generation
        return EmbeddedEngine(folder, cache, settings, check_writable)

    def _keep_only(self, generation: str) -> None:
        for path in self._folder.iterdir():
            if path.is_dir() and path.name != generation:
                shutil.rmtree(path.rename(path.with_name(new_generation())), ignore_errors=True)

    def stage(self, settings: Settings) -> EmbeddedEngine:
        with disk_errors(self._folder):
            self._keep_only(self.read().generation)
            self._make(settings)
        return self._engine(settings, lambda: None)

    def blocked(self, settings: Settings) -> AbstractContextManager[object]:
        return locked(self._folder / f"{settings.generation}.lock")

    def swap(self, settings: Settings) -> None:
        self.save(settings)
        self._keep_only(settings.generation)

    def retire(self, destination: str) -> None:
        """The copy here stays readable, but refuses writes, which the moved index would never see."""
        write_json(self._moved, destination)

    def drop(self) -> None:
        with disk_errors(self._folder), self.blocked(self.read()):
            shutil.rmtree(self._folder.rename(self._folder.with_name(f"_dropped-{new_generation()}")))

    def close(self) -> None:
        """Nothing is held between calls."""
