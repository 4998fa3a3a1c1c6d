import os

import pytest


@pytest.fixture
def home(tmp_path, monkeypatch):
    """For the Python API, which reads this process's variables."""
    system = {name: os.environ[name] for name in ("PATH", "SYSTEMROOT") if name in os.environ}
    monkeypatch.setattr("os.environ", system | {"HOME": str(tmp_path), "USERPROFILE": str(tmp_path)})
    monkeypatch.chdir(tmp_path)
    return tmp_path
