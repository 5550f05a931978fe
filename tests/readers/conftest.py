import pytest

from hybrid_es.readers import read_documents


@pytest.fixture
def save(tmp_path):
    """save("a.csv", text or bytes) writes exactly that, and returns the path."""

    def save(name, content):
        path = tmp_path / "files" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def read(save):
    """read("a.csv", content, **options) returns the documents, and the cause for each rejected line."""

    def read(name, content, **options):
        causes = {}
        documents = read_documents(
            save(name, content), rejected=lambda source, row: causes.update({row.line: row.error}), **options
        )
        return list(documents), causes

    return read
