import json
import shutil
from random import Random

import pytest

import retr
from retr.indexers import vectors
from support import MODES, cli, sentence

DERIVED = ["passages.arrow", "vectors.npy", "words.arrow", "metadata.duckdb", "candidates.faiss"]
ORIGINAL = ["documents.arrow", "deleted-*.npy"]
DAMAGE = {
    "missing": lambda path: path.unlink(),
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-7]),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "flipped": lambda path: path.write_bytes(path.read_bytes()[:-9] + b"\xff\x00\xff" + path.read_bytes()[-6:]),
}


@pytest.fixture
def path(index, tmp_path, monkeypatch):
    """A closed index: this process has none of its files mapped."""
    monkeypatch.setattr(vectors, "APPROXIMATE_FROM", 200)
    random = Random(0)
    index.add({"id": number, "text": sentence(random), "n": number} for number in range(700))
    index.delete([1, 2])
    return shutil.copytree(index.path, tmp_path / "copy")


def answers(path):
    index = retr.Index.open(path)
    return list(index.export()), [index.search("river stone", where="n % 9 > 0", mode=mode) for mode in MODES]


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("name", DERIVED)
def test_a_derived_file_is_named_and_repaired(path, index, name, damage):
    [file] = path.glob(f"retr-segments/*/{name}")
    DAMAGE[damage](file)
    if damage != "flipped":
        with pytest.raises(retr.DamagedIndexError, match=name):
            answers(path) if damage == "zeroed" else retr.Index.open(path)
    assert retr.Index(path).check().damaged == (file,)
    result = retr.Index(path).check(repair=True)
    assert (result.repaired, result.damaged) == ((file,), ())
    assert answers(path) == answers(index.path)


@pytest.mark.parametrize("name", ORIGINAL)
def test_damaged_records_are_set_aside_only_by_force(path, name):
    [file] = path.glob(f"retr-segments/*/{name}")
    DAMAGE["truncated"](file)
    assert file.name in cli("search", "river", "--index", path, status=1).stderr
    assert file.name in cli("check", "--index", path, status=1).stderr
    assert "--force" in cli("check", "--repair", "--index", path, status=1).stderr
    assert file.exists()
    cli("check", "--repair", "--force", "--index", path)
    assert list(path.glob(f"retr-damaged/*/{name}"))
    assert retr.Index.open(path).add({"text": "river"}).added == 1


def test_a_merge_does_not_seal_damage_under_a_new_checksum(path):
    [file] = path.glob("retr-segments/*/vectors.npy")
    DAMAGE["flipped"](file)
    with pytest.raises(retr.DamagedIndexError, match=r"vectors\.npy"):
        retr.Index.open(path).add({"text": "river"})
    assert retr.Index(path).check().damaged == (file,)


def test_a_damaged_model_copy_is_restored_from_the_original(path):
    [file] = path.glob("retr-models/*/model.safetensors")
    DAMAGE["flipped"](file)
    assert retr.Index(path).check().damaged == (file.parent,)
    assert retr.Index(path).check(repair=True).repaired == (file.parent,)


@pytest.mark.parametrize("damage", ["missing", "truncated", "zeroed"])
def test_without_a_sound_manifest_nothing_is_cleared_away(path, words, damage):
    DAMAGE[damage](path / "retr-manifest.json")
    before = sorted(path.glob("retr-segments/*/*"))
    index = retr.Index(path, model=words)
    for attempt in (lambda: index.add({"text": "river"}), index.info, lambda: index.check(repair=True, force=True)):
        with pytest.raises(retr.DamagedIndexError, match=r"retr-manifest\.json"):
            attempt()
    assert sorted(path.glob("retr-segments/*/*")) == before


def test_a_newer_format_is_refused_by_name(path):
    (path / "retr-manifest.json").write_text(json.dumps({"format_version": 99, "shards": []}))
    with pytest.raises(retr.StoreError, match=r"format version 99.*Upgrade retr"):
        retr.Index.open(path)
