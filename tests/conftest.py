import os
import shutil

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import retr.models  # Before any test imports ONNX Runtime, to keep its telemetry off.
from retr.matching.calibration import Calibration
from support import EXAMPLES, MINILM, word_model

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def model_cache(request):
    """Converted models outlive a run, but stay apart from the user's."""
    os.environ["RETR_CACHE"] = str(request.config.cache.mkdir("models"))
    os.environ.pop("RETR_INDEX", None)


@pytest.fixture
def converting_in_this_process(monkeypatch):
    """A new process would take seconds to import torch for each model."""
    from retr.models.convert.__main__ import run

    monkeypatch.setattr("retr.models.cache._run_converter", lambda _, job: run(job))


@pytest.fixture(scope="session")
def words(request):
    """An encoder that averages a random vector for each word: a real model, and fast enough for large tests."""
    folder = request.config.cache.mkdir("fixtures") / "words"
    with FileLock(folder.with_suffix(".lock")):  # Test processes share it.
        if not (folder / "modules.json").exists():
            word_model(folder)
    return folder


@pytest.fixture(scope="session")
def calibrated(words):
    folder = words.with_name("calibrated")
    with FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            Calibration("encoder", "sameness", 20, -14, differing_codes=-9, opposed=0.1).save(
                shutil.copytree(words, folder)
            )
    return folder


@pytest.fixture
def new_index(tmp_path, words):
    def create(name="index", **choices):
        return retr.Index.create(tmp_path / name, **{"model": words, "reranker": "none", "language": "en"} | choices)

    return create


@pytest.fixture
def index(new_index):
    return new_index()


@pytest.fixture(scope="session")
def examples(tmp_path_factory, model_cache):
    """The example corpus under real models. Tests must not change it."""
    index = retr.Index.create(tmp_path_factory.mktemp("examples") / "index", model=MINILM)
    index.add(EXAMPLES / "corpus.jsonl")
    return index


@pytest.fixture
def examples_copy(examples, tmp_path):
    return retr.Index.open(shutil.copytree(examples.path, tmp_path / "examples"))
