"""Imports point one way, as docs/architecture.md draws them."""

import ast
from pathlib import Path

import hybrid_es

LAYERS = [
    ["core"],
    ["encoders", "engines", "ranking", "readers"],
    ["vectors"],
    ["index"],
    [""],  # the package's own namespace
    ["evaluation", "integrations", "service"],
    ["cli"],
]
LEVELS = {folder: level for level, folders in enumerate(LAYERS) for folder in folders}


def imported_folders(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
        else:
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
        for package, folder, *_ in (f"{name}.".split(".") for name in names):
            if package == "hybrid_es":
                yield folder if folder in LEVELS else ""


def test_a_folder_imports_only_from_the_layers_below_it():
    root = Path(hybrid_es.__file__).parent
    edges = {(path.relative_to(root), other) for path in root.glob("*/**/*.py") for other in imported_folders(path)}
    assert len(edges) > 100
    assert [(p, other) for p, other in edges if other != p.parts[0] and LEVELS[other] >= LEVELS[p.parts[0]]] == []
