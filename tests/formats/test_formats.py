"""Every stored format must open, whole, in every later version. The archives are never made again."""

import json
import tarfile
from pathlib import Path

import pytest

import retr
from formats.observing import observe
from retr.indexers.manifest import FORMAT_VERSION
from support import ids


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_index_and_its_models_open_whole_and_take_changes(version, tmp_path, converting_in_this_process):
    with tarfile.open(Path(__file__).with_name(f"format-{version}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    then, now = json.loads((tmp_path / "seen.json").read_text()), observe(tmp_path / "index")
    assert now["exact"] == then["exact"]
    assert now["near"] == pytest.approx(then["near"], abs=0.02)

    index = retr.Index.open(tmp_path / "index")
    assert not index.check().damaged
    assert index.add(then["exact"]["records"]).unchanged == len(index)
    index.add({"id": "new", "text": "The purple submarine."})
    index.delete(where="year < 2015")  # Enough to merge what was stored.
    assert ids(index.search("submarine", mode="keyword", where="retr_source = 'python'")) == ["new"]
    assert index.reindex().encoded_passages == 0
