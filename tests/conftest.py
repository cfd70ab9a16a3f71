"""Fixtures for using hmwave as a user does. Each test works in a fresh folder."""

import json
import os
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # before NumPy loads, and for child processes

import pytest
from cli_support import MODEL, STUDY, call


@pytest.fixture
def hmwave(tmp_path, monkeypatch):
    """`hmwave("status", "study.h5", status=0)`: see `cli_support.call`."""
    monkeypatch.chdir(tmp_path)
    return call


@pytest.fixture
def new_study(hmwave):
    """Writes study.yaml and model.py, and makes study.h5. Keywords replace whole sections."""

    def create(model=MODEL, **sections):
        Path("model.py").write_text(model)
        Path("study.yaml").write_text(json.dumps(STUDY | sections, indent=1))  # JSON is YAML
        hmwave("init", "study.yaml")
        return "study.h5"

    return create
