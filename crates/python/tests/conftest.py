"""The tests run on the installed package, each with a store of its own."""

from pathlib import Path

import pytest

from kernsmith._matmul import kernels_of


@pytest.fixture(autouse=True)
def store(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Path:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KERNSMITH_STORE", str(tmp_path / "store.db"))
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    monkeypatch.delenv("KERNSMITH_PLAN", raising=False)
    kernels_of.cache_clear()
    return tmp_path / "store.db"
