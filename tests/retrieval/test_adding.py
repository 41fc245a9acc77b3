import shutil
from datetime import date
from random import Random

import numpy as np
import pytest

import retr
from retr.ingest import building
from retr.models import catalog
from support import MINILM, RERANKER, ids, sentence, write_jsonl

GERMAN = "Die Fähre legt am Nordkai ab, und die Überfahrt dauert {} Stunden."
ENGLISH = "The ferry leaves from the north quay, and the crossing takes {} hours."


def counts(summary):
    return summary.added, summary.updated, summary.unchanged, summary.encoded_passages


def numbered(template, total, first=0):
    return [{"id": number, "text": template.format(number)} for number in range(first, first + total)]


def test_a_second_run_encodes_only_new_text_and_picks_up_metadata(index, tmp_path):
    records = [{"id": number, "text": f"river {number}", "year": 2020} for number in range(5)]
    path = write_jsonl(tmp_path / "corpus.jsonl", records)
    assert counts(index.add(path)) == (5, 0, 0, 5)
    assert counts(index.add(path)) == (0, 0, 5, 0)
    records[0]["year"], records[1]["text"] = 2024, "stone"
    write_jsonl(path, [*records, {"id": 9, "text": "river 1"}])
    assert counts(index.add(path)) == (1, 2, 3, 1)
    assert ids(index.search("river", where="year = 2024")) == ["0"]


def test_an_edit_to_a_long_text_encodes_only_the_passages_that_changed(new_index):
    index, random = new_index(chunk_tokens=32), Random(0)
    text = " ".join(sentence(random) for _ in range(200))
    assert index.add({"id": 1, "text": text}).encoded_passages > 50
    assert index.add({"id": 1, "text": text + " One more."}).encoded_passages < 10


def test_a_long_run_commits_as_it_goes_and_resumes(index, monkeypatch):
    monkeypatch.setattr(building, "COMMIT_PASSAGES", 100)
    records = numbered("river {}", 1000)

    def interrupt(stage, done, total):
        if stage == "Encoding" and done > 450:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.add(records, progress=interrupt)
    assert len(index) == 400
    assert counts(index.add(records)) == (600, 0, 400, 600)


@pytest.mark.parametrize(
    ("record", "options", "identifier", "title", "text"),
    [
        ({"_id": "a", "title": "T", "text": "river"}, {}, "a", "T", "river"),
        ({"ID": 7, " Body ": "river", "Subject": "T"}, {}, "7", "T", "river"),
        ({"doc_id": 7.0, "name": "river"}, {}, "7", "", "river"),
        ({"_id": {"$oid": "5f"}, "content": ["river", "stone"]}, {}, "5f", "", "river\nstone"),
        ({"a": "x:", "b": 1, "c": {"d": "river"}}, {"id": ["a", "b"], "text": "c.d"}, "x\\::1", "", "river"),
        ({"id": 0, "a": "river", "b": 5, "title": "T"}, {"text": ["a", "title", "b"]}, "0", "T", "river\n\n5"),
    ],
)
def test_finds_the_id_and_the_text(index, record, options, identifier, title, text):
    index.add(record, **options)
    [hit] = index.search("river", mode="keyword")
    assert (hit.id, hit.title, hit.text) == (identifier, title, text)
    assert index.get(identifier) == record


def test_named_fields_are_remembered_and_a_conflict_names_reindex(index, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"sku": "x", "blurb": "river", "notes": "stone"}])
    index.add(path, id="sku", text="blurb")
    assert counts(index.add(path)) == (0, 0, 1, 0)
    with pytest.raises(retr.SettingsError, match="reindex --text"):
        index.add(path, text="notes")
    assert counts(index.add({"sku": "x", "blurb": "bread"})) == (0, 1, 0, 1)


def test_another_sources_fields_never_replace_the_usual_ones(index, tmp_path):
    index.add(write_jsonl(tmp_path / "a.jsonl", [{"customer": "acme", "title": "river"}]), id="customer", text="title")
    index.add({"id": "t9", "customer": "acme", "title": "Ticket", "text": "stone"})
    index.add({"id": "n", "notes": "bread"}, text="notes")
    index.add({"id": "m", "text": "horse"})
    assert sorted(ids(index.search("river stone bread horse", mode="keyword"))) == ["acme", "m", "n", "t9"]


def test_reindex_leaves_the_text_of_a_source_that_lacks_the_new_field(index, tmp_path):
    path = write_jsonl(tmp_path / "a.jsonl", [{"id": 1, "text": "river"}])
    index.add(path)
    index.add({"id": 2, "text": "stone", "notes": "bread"})
    index.reindex(text="notes")
    assert sorted(ids(index.search("river bread", mode="keyword"))) == ["1", "2"]
    assert index.add(path).unchanged == 1


def test_python_values_are_stored_as_json(index):
    index.add({"id": np.int64(1), "text": "river", "on": date(2024, 1, 2), "v": np.arange(2), "gap": float("nan")})
    assert index.get(1) == {"id": 1, "text": "river", "on": "2024-01-02", "v": [0, 1], "gap": None}


def test_half_a_surrogate_pair_is_kept_and_searchable(index):
    record = {"id": "a", "text": "river \ud83d", "note\ud83d": "\ude00"}
    index.add(record)
    assert index.get("a") == record
    assert ids(index.search("river \ud83d", where="id = 'a'")) == ["a"]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"id": 2, "text": "cut', "line 3: not valid JSON"),
        ("[1, 2]", "line 3: a record must be an object"),
        ('{"id": [1, 2], "text": "x"}', "line 3: the id field 'id' must be text or a number"),
        ('{"id": 1, "text": "other"}', "id '1': .*line 1 and .*line 3"),
        ('{"a":' * 100 + "1" + "}" * 100, "line 3: the record is nested more than 64"),
        ("[" * 100_000, "line 3: the record is nested more than 64"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named_before_anything_is_written(tmp_path, words, line, message):
    path = tmp_path / "bad.jsonl"
    path.write_text(f'{{"id": 1, "text": "river"}}\n\n{line}\n')
    with pytest.raises(retr.InputError, match=message):
        retr.Index(tmp_path / "index", model=words).add(path)
    assert not (tmp_path / "index").exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "Name it with --text: blurb"),
        ({"text": "blrb"}, "nearest is 'blurb'"),
        ({"id": "blrb"}, "nearest is 'blurb'"),
    ],
)
def test_a_missing_field_is_explained(index, options, message):
    with pytest.raises(retr.InputError, match=message):
        index.add({"n": 1, "blurb": "river"}, **options)


@pytest.mark.parametrize(
    "choice", [{"model": MINILM}, {"chunk_tokens": 99}, {"language": "de"}, {"reranker": RERANKER}]
)
def test_a_conflicting_choice_names_reindex(index, choice):
    index.add({"text": "river"})
    with pytest.raises(retr.SettingsError, match="retr reindex --"):
        retr.Index(index.path, **choice).add({"text": "stone"})


def test_create_refuses_an_existing_index(index):
    with pytest.raises(retr.StoreError, match="already an index"):
        retr.Index.create(index.path)


@pytest.fixture
def small_defaults(monkeypatch, words, tmp_path):
    english, other = (str(shutil.copytree(words, tmp_path / name / "words")) for name in ("english", "other"))
    monkeypatch.setattr(catalog, "ENGLISH_ENCODER", english)
    monkeypatch.setattr(catalog, "MULTILINGUAL_ENCODER", other)
    monkeypatch.setattr(catalog, "MULTILINGUAL_RERANKER", RERANKER)
    return english, other


def test_defaults_follow_the_language_of_the_whole_input(tmp_path, small_defaults):
    english, german = retr.Index(tmp_path / "en"), retr.Index(tmp_path / "de")
    english.add(numbered(ENGLISH, 3))
    german.add(numbered(ENGLISH, 600) + numbered(GERMAN, 1400, first=600))
    assert (english.info().model, german.info().model) == small_defaults
    assert (english.info().language, german.info().language) == ("en", "de")
    assert len(german.search("Fähren", mode="keyword", rerank=False)) == 10


def test_another_language_is_counted_when_stray_and_refused_in_bulk(tmp_path, small_defaults):
    index = retr.Index(tmp_path / "index")
    assert index.add(numbered(ENGLISH, 50) + numbered(GERMAN, 2, first=50)).other_language == 2
    assert index.add(numbered(GERMAN, 1, first=60)).other_language == 1
    with pytest.raises(retr.SettingsError, match="reindex --model"):
        index.add(numbered(GERMAN, 20, first=100))
    index.reindex(model=small_defaults[1])
    assert index.add(numbered(GERMAN, 20, first=100)).added == 20


def test_reindex_changes_model_text_and_chunking_and_keeps_the_records(index):
    records = [{"id": n, "text": "river", "notes": f"{word} " * 40} for n, word in enumerate(["stone", "loaf"])]
    index.add(records)
    assert index.reindex().encoded_passages == 0
    index.reindex(model=MINILM, text="notes", chunk_tokens=16)
    assert (index.info().model, index.info().chunk_tokens, list(index.export())) == (MINILM, 16, records)
    assert ids(index.search("bread", 1, mode="dense")) == ["1"]
    assert not list((index.path / "retr-models").iterdir())
    assert counts(index.add(records)) == (0, 0, 2, 0)


def test_an_interrupted_reindex_leaves_the_old_index_and_resumes(index, monkeypatch):
    monkeypatch.setattr(building, "COMMIT_PASSAGES", 100)
    index.add({"id": n, "text": "river", "notes": f"stone {n}"} for n in range(500))

    def interrupt(stage, done, total):
        if done > 350:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        index.reindex(text="notes", progress=interrupt)
    assert len(index.search("river", 1000, mode="keyword")) == 500
    assert index.reindex(text="notes").encoded_passages == 200
    assert len(index.search("stone", 1000, mode="keyword")) == 500
