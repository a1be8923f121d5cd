import pytest
from runs import write_data


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "données de test").mkdir()
    monkeypatch.chdir(tmp_path / "données de test")
    write_data()
