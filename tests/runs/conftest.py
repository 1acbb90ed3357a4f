import pytest

from bench.jobs import fingerprints


@pytest.fixture
def edit(monkeypatch):
    """Changes built-in code as an edit and a new start of Python would."""

    def changed(target, value):
        monkeypatch.setattr(target, value)
        fingerprints._run_once.cache_clear()

    yield changed
    fingerprints._run_once.cache_clear()
