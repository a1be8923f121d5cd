import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "données de test").mkdir()
    monkeypatch.chdir(tmp_path / "données de test")
