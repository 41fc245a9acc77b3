import json
import runpy
import sys

import pytest

import retr
from retr.enrich import running
from retr.indexers.segment import METADATA_FILE, VECTORS_FILE
from retr.models.reranker import Reranker
from support import EXAMPLES, MINILM, MODES, RERANKER, ROOT, ids

Prices = runpy.run_path(str(EXAMPLES / "prices.py"))["Prices"]

RECORDS = [
    {"id": "kettle", "text": "A steel kettle for £24.50, or two for £40.", "shop": "a"},
    {"id": "lamp", "text": "The garden lamp is free to collect.", "shop": "b"},
]
GERMAN = {"id": "de", "text": "Der Wasserkocher aus Stahl kostet heute £24 und wird morgen früh geliefert."}


class Recording(Prices):
    def __init__(self, **attributes):
        self.seen = []
        vars(self).update(attributes)

    def annotate(self, documents):
        self.seen += [document.id for document in documents]
        return super().annotate(documents)


class Giving(Prices):
    def __init__(self, result):
        self.result = result

    def annotate(self, documents):
        return [self.result(document) for document in documents]


def test_the_docs_show_the_example_stage_as_it_is():
    assert (EXAMPLES / "prices.py").read_text("utf-8") in (ROOT / "docs" / "enrichment.md").read_text("utf-8")


def test_fields_and_spans_are_there_for_filters_and_sql_and_the_record_is_unchanged(new_index):
    index = new_index(enrich=[Prices()])
    assert index.add(RECORDS).annotated == {"prices": 2}
    assert ids(index.search("garden lamp", where="list_max(prices) > 30")) == ["kettle"]
    spans = index.sql("SELECT unnest(prices_spans, recursive := true) FROM documents")
    assert [RECORDS[0]["text"][span["start"] : span["end"]] for span in spans] == ["£24.50", "£40"]
    assert [span["text"] for span in spans] == ["£24.50", "£40"]
    assert list(index.export()) == RECORDS
    assert (index.info().stages, index.info().fields["prices"]) == ({"prices": "1"}, "list of float")


def test_additions_reach_every_stage_of_search_but_not_the_text(new_index, monkeypatch):
    text = "The ferry leaves at noon from the north pier. " * 4 + "A ticket is £3."
    plain, enriched = (
        new_index(name, model=MINILM, reranker=RERANKER, chunk_tokens=24, enrich=stages)
        for name, stages in (("plain", None), ("enriched", [Prices()]))
    )
    for index in (plain, enriched):
        index.add([{"id": "ferry", "text": text}])
    before, after = (index.search("price in pounds", per_document=9, explain=True) for index in (plain, enriched))
    assert sorted(hit.start for hit in before) == sorted(hit.start for hit in after)
    assert [hit.explanation.added for hit in after] == [("price in pounds",)] + [()] * (len(after) - 1)
    assert after[0].text == text[after[0].start :]
    [same] = [hit for hit in before if hit.start == after[0].start]
    assert after[0].cosine > same.cosine
    assert after[0].explanation.keyword > same.explanation.keyword == 0
    assert not enriched.search("ticket", contains="pounds")

    read, score = [], Reranker.score
    monkeypatch.setattr(Reranker, "score", lambda self, q, texts: (read.extend(texts), score(self, q, texts))[1])
    enriched.search("price in pounds")
    assert f"price in pounds: {after[0].text}" in read


def test_what_a_passage_or_its_title_says_is_not_added(new_index):
    words = ["Ada Lee", "kettle", "Ad", "Leeds"]
    index = new_index(enrich=[Giving(lambda _: retr.Annotation(additions=[retr.Addition(0, 1, w) for w in words]))])
    index.add([{"id": "1", "title": "The Kettle", "text": "ADA\nLEE wrote this."}])
    assert index.search("wrote", explain=True)[0].explanation.added == ("Ad", "Leeds")


def test_additions_never_push_a_passage_past_the_encoder_s_limit(new_index, monkeypatch):
    def crowded(document):
        return retr.Annotation(additions=[retr.Addition(n, n + 1, f"w{n}") for n in range(0, len(document.text), 9)])

    from retr.models.encoder import Encoder

    lengths, submit = [], Encoder.submit_passage
    monkeypatch.setattr(Encoder, "submit_passage", lambda self, t: (lengths.append(len(t)), submit(self, t))[1])
    index, text = new_index(enrich=[Giving(crowded)]), "The river is wide. " * 300
    index.add([{"id": "1", "text": text}])
    hits = sorted(index.search("river", k=50, per_document=50, explain=True), key=lambda hit: hit.start)
    assert " ".join(hit.text for hit in hits) == text.strip()
    assert all(hit.explanation.added for hit in hits)
    assert 400 < max(lengths) <= 512


@pytest.mark.parametrize("text_only", [False, True])
def test_a_document_is_annotated_again_only_if_what_the_stage_reads_has_changed(new_index, text_only):
    stage = Recording(text_only=text_only)
    index = new_index(enrich=[stage])
    index.add(RECORDS)
    index.add(RECORDS)
    index.reindex(chunk_tokens=16)
    assert stage.seen == ["kettle", "lamp"]
    index.add([RECORDS[0] | {"shop": "c"}, RECORDS[1] | {"text": "Now £5."}])
    assert stage.seen[2:] == (["lamp"] if text_only else ["kettle", "lamp"])
    assert [row["prices"] for row in index.sql("SELECT prices FROM documents ORDER BY id")] == [[24.5, 40], [5]]


def test_without_its_stage_an_index_can_be_searched_and_repaired_but_not_added_to(new_index):
    path = new_index(enrich=[Prices()]).path
    retr.Index.open(path, enrich=[Prices()]).add(RECORDS)
    index = retr.Index.open(path)
    with pytest.raises(retr.SettingsError, match="stage prices, which is not installed"):
        index.add([GERMAN])
    for name in (METADATA_FILE, VECTORS_FILE):
        next(path.rglob(name)).write_bytes(b"damaged")
    assert not retr.Index(path).check(repair=True).damaged
    for mode in MODES:
        assert ids(retr.Index.open(path).search("pounds", mode=mode, where="40 IN prices")) == ["kettle"]
    index.reindex(enrich="none")
    assert index.add([GERMAN]).added == 1
    assert "prices" not in index.info().fields
    assert not index.search("pounds", mode="keyword")


def test_another_version_or_set_of_stages_needs_a_reindex(new_index):
    index = new_index(enrich=[Prices()])
    index.add(RECORDS)
    newer = Recording(version="2")
    index = retr.Index.open(index.path, enrich=[newer])
    with pytest.raises(retr.SettingsError, match=r"version 1 of the stage prices.*retr reindex"):
        index.add([GERMAN])
    with pytest.raises(retr.SettingsError, match="retr reindex --enrich none"):
        retr.Index(index.path, enrich="none").add([GERMAN])
    assert index.reindex().encoded_passages == 0
    index.add([GERMAN])
    assert newer.seen == ["kettle", "lamp", "de"]


def test_a_document_in_another_language_is_skipped_counted_and_still_found(new_index):
    stage = Recording(languages=["en"])
    index = new_index(enrich=[stage])
    summary = index.add([*RECORDS, GERMAN])
    assert (summary.annotated, summary.not_annotated, stage.seen) == ({"prices": 2}, {"prices": 1}, ["kettle", "lamp"])
    assert ids(index.search("Wasserkocher", where="prices IS NULL")) == ["de"]


def test_a_record_s_own_field_keeps_its_name_and_value(new_index, caplog):
    index = new_index(enrich=[Prices()])
    index.add([RECORDS[0] | {"prices": "on request"}])
    assert index.sql("SELECT prices, prices_2 FROM documents") == [{"prices": "on request", "prices_2": [24.5, 40]}]
    assert "so that of the stage prices is prices_2" in caplog.text


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: {"prices": []}, "must give a retr.Annotation or None, not dict"),
        (lambda: retr.Annotation({"cost": 1}), "field 'cost', which its `fields` do not declare"),
        (lambda: retr.Annotation({"prices": [object()]}), "its fields"),
        (lambda: retr.Annotation(spans=[retr.Span(0, 99)]), "not within the text's 35 characters"),
        (lambda: retr.Annotation(additions=["words"]), "must each be a retr.Addition"),
    ],
)
def test_a_failing_stage_stops_the_run_and_names_the_document(new_index, fault, message):
    index = new_index(enrich=[Giving(lambda document: fault() if document.id == "lamp" else None)])
    with pytest.raises(retr.StageError, match=f"The stage prices failed on document 'lamp': .*{message}"):
        index.add(RECORDS)
    assert "lamp" not in index


@pytest.mark.parametrize(
    ("stages", "message"),
    [
        ("cofer", "no stage 'cofer'. The installed stages are: coref, dialogue, pos"),
        ("pos,pos", "given twice"),
        ([Prices], "an instance"),
        ([object()], "A stage's name"),
        ([type("Bad", (Prices,), {"fields": {"prices": float}})()], "must give each field's type"),
    ],
)
def test_a_wrong_stage_is_refused_before_anything_is_written(tmp_path, words, stages, message):
    with pytest.raises(retr.UsageError, match=message):
        retr.Index(tmp_path / "index", model=words, reranker="none", enrich=stages).add(RECORDS)
    assert not (tmp_path / "index").exists()


def test_an_installed_stage_is_found_by_name_and_its_model_is_copied(new_index, tmp_path, monkeypatch):
    (tmp_path / "labeller.py").write_text(
        "import json, pathlib, retr\n"
        "class Label:\n"
        "    name, version, fields = 'label', 1, {'label': 'text'}\n"
        "    def __init__(self, folder): self.model = pathlib.Path(folder)\n"
        "    def annotate(self, documents):\n"
        "        return [retr.Annotation(json.loads((self.model / 'config.json').read_text())) for _ in documents]\n"
    )
    for folder in ("labeller-1.dist-info", "model"):
        (tmp_path / folder).mkdir()
    (tmp_path / "labeller-1.dist-info" / "METADATA").write_text("Name: labeller\n")
    (tmp_path / "labeller-1.dist-info" / "entry_points.txt").write_text("[retr.stages]\nlabel = labeller:Label\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "labeller", raising=False)
    config, asked = tmp_path / "model" / "config.json", f"label={tmp_path / 'model'}"
    config.write_text(json.dumps({"label": "first"}))
    path = new_index(enrich=asked).path
    retr.Index.open(path).add(RECORDS[:1])
    config.write_text(json.dumps({"label": "second"}))
    retr.Index(path, enrich="label").add(RECORDS[1:])
    retr.Index.open(path).reindex(enrich=["label", Prices()])
    retr.Index.open(path).reindex(enrich="label")
    assert retr.Index.open(path).sql("SELECT DISTINCT label FROM documents") == [{"label": "first"}]
    with pytest.raises(retr.SettingsError, match="another model for label"):
        retr.Index(path, enrich=asked).add([GERMAN])
    retr.Index.open(path).reindex(enrich=asked)
    assert retr.Index.open(path).sql("SELECT DISTINCT label FROM documents") == [{"label": "second"}]
    assert len(list((path / "retr-models").iterdir())) == 2  # The encoder, and one model of the stage's.


def test_annotations_survive_merges_and_do_not_depend_on_grouping(new_index, monkeypatch):
    records = [{"id": str(n), "text": f"Item {n} costs £{n}."} for n in range(12)]
    whole, piecemeal = (new_index(name, enrich=[Prices()]) for name in ("whole", "piecemeal"))
    whole.add(records)
    monkeypatch.setattr(running, "_MOST_DOCUMENTS", 2)
    for start in range(0, 12, 3):
        piecemeal.add(records[start : start + 3])
    query = "SELECT id, prices, prices_spans FROM documents ORDER BY prices"
    assert piecemeal.sql(query) == whole.sql(query)
    assert [row["prices"] for row in whole.sql(query)] == [[n] for n in range(12)]


def test_annotate_needs_no_index():
    [result] = retr.annotate_many([{"body": "Only £2"}], [Prices()])
    assert (result.id, result.fields) == ("1", {"prices": [2]})
    assert result.to_dict()["stages"]["prices"]["spans"][0]["text"] == "£2"
    assert retr.annotate(GERMAN["text"], [Recording(languages=["en"])]).stages == {"prices": None}
    assert retr.annotate(GERMAN["text"], [Recording(languages=["en"])], language="en").fields == {"prices": [24]}
