"""The models that ship, on texts that were written for these tests."""

import os
import subprocess
import sys

import pytest

import retr
from retr.tasks import pos
from retr.tasks.coref.reading import read_documents
from retr.tasks.coref.stage import CorefStage
from retr.tasks.dialogue import Chat
from retr.tasks.learning.folder import ModelFolder
from retr.tasks.pos.data import read_examples
from support import EXAMPLES, ROOT, cli, json_lines, write_jsonl

TREEBANK = ROOT.parent / "shared" / "data" / "ud-english-ewt" / "en_ewt-ud-dev.conllu.gz"

needs_bases = pytest.mark.skipif(
    not (os.environ.get("RETR_TEST_SHIPPED") and TREEBANK.parents[1].exists()),
    reason="downloads and converts the shipped models' bases: needs ../shared/data and RETR_TEST_SHIPPED=1",
)

BANKER = (
    "Maria Okafor became the head of the bank in 2019. Profits doubled within three years, and many new branches "
    "were opened. She resigned in May after a long dispute with the board."
)
SAILOR = "Tom Reed repaired old boats in Bristol. He resigned from the sailing club last year."
FRENCH = "Marie Dupont dirige la banque depuis trois ans. Elle a démissionné en mai après un long conflit."


@pytest.mark.parametrize("task", ["coref", "dialogue", "pos"])
def test_a_shipped_model_is_small_and_has_a_card(task):
    folder = ModelFolder.open(task, None).path
    assert sum(file.stat().st_size for file in folder.iterdir()) <= 12_000_000
    assert f"recipes/{task}.py" in (folder.parent / "MODEL_CARD.md").read_text("utf-8")


def test_the_tagger_uses_context_and_the_shape_of_unknown_words():
    sentences = [["They", "book", "the", "book", "."], ["Zorblat", "was", "flurbing", "the", "grontles", "snarkily"]]
    first, second = pos.Tagger.load().tag(sentences)
    assert first.upos == ["PRON", "VERB", "DET", "NOUN", "PUNCT"]
    assert second.xpos == ["NNP", "VBD", "VBG", "DT", "NNS", "RB"]
    assert all(0 < chance <= 1 for chance in first.upos_probabilities + second.xpos_probabilities)
    assert pos.Tagger.load().tag(sentences[:1])[0].upos_probabilities == pytest.approx(first.upos_probabilities, 0.02)


@pytest.mark.skipif(not TREEBANK.exists(), reason="needs the English Web Treebank")
def test_the_tagger_keeps_its_accuracy():
    metrics = pos.evaluate(TREEBANK).metrics
    assert metrics["upos"] > 0.95
    assert metrics["xpos"] > 0.945


@pytest.mark.parametrize(
    ("text", "verbs", "phrases"),
    [
        ("person opens the door", ["open"], ["person", "door"]),
        ("The children have taken two red apples and ran.", ["take", "run"], ["red apple", "child"]),
        ("", [], []),
    ],
)
def test_verbs_and_key_phrases_are_in_dictionary_form(text, verbs, phrases):
    assert retr.annotate(text, "pos").fields == {"verbs": verbs, "key_phrases": phrases}


def test_offsets_count_characters_of_the_text_as_it_was_given():
    text = "😀 Zoë &amp; co.\r\n\r\n" + BANKER.replace("Maria", "María")
    [result] = retr.annotate_many([{"title": "A change at the top", "text": text}], "pos")
    assert "".join(text[word.start : word.end] for word in result.stages["pos"].words) == "".join(text.split())


def test_an_index_is_filtered_by_verb_and_counts_what_was_skipped(tmp_path, words):
    records = [{"id": name, "text": text} for name, text in {"bank": BANKER, "boats": SAILOR, "fr": FRENCH}.items()]
    index, corpus = ("--index", tmp_path / "index"), write_jsonl(tmp_path / "corpus.jsonl", records)
    options = ("--model", words, "--reranker", "none", "--chunk-tokens", 16, "--language", "en")
    report = cli("index", corpus, "--enrich", "pos", *options, *index).stderr
    assert "The stage pos skipped 1 document" in report
    assert "Annotated 2 documents with pos" in report
    hits = cli("search", "resigned", "--where", "'repair' IN verbs", "--json", *index).stdout
    assert [hit["id"] for hit in json_lines(hits)] == ["boats"]
    assert "Annotated" not in cli("index", corpus, *index).stderr


def test_annotate_prints_for_people_and_as_conllu_that_reads_back(tmp_path):
    shown = cli("annotate", "--say", f"{SAILOR} \x1b[31m[bold]", "--enrich", "pos").stdout
    words, upos = shown.splitlines()[:2]
    assert words.index("repaired") == upos.index("VERB")
    assert "verbs: repair, resign" in shown
    assert "\x1b" not in shown

    (tmp_path / "sailor.txt").write_text(SAILOR, "utf-16")
    (tmp_path / "out.conllu").write_text(cli("annotate", tmp_path / "sailor.txt", "--enrich=pos", "--conllu").stdout)
    assert read_examples(tmp_path / "out.conllu")[1].lemmas[:2] == ["he", "resign"]

    done = cli("annotate", "--say", FRENCH, "--enrich", "pos", "--json")
    assert json_lines(done.stdout)[0]["stages"] == {"pos": None}
    assert "skipped 1 document" in done.stderr
    assert "either files or --say" in cli("annotate", status=2).stderr


def test_the_stage_runs_without_torch():
    script = (
        f"import sys, retr; retr.annotate({SAILOR!r}, 'pos'); print({{'torch', 'transformers'}} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


@needs_bases
def test_a_name_is_added_only_when_it_is_sure_enough():
    def added(text, **options):
        return {each.words for each in retr.annotate(text, [CorefStage(**options)]).stages["coref"].additions}

    assert added(SAILOR) == {"Tom Reed"}
    assert added(BANKER, min_confidence=0.7) == {"Maria Okafor"}
    assert not added('Tom Reed said, "I resigned because my work was done."', min_confidence=0.1)
    sure, unsure = (
        retr.annotate(BANKER, [CorefStage(min_confidence=p)]).stages["coref"].additions for p in (0.99, 0.5)
    )
    assert set(sure) < set(unsure)
    assert not added("... !")


@needs_bases
def test_a_name_of_another_gender_is_not_added():
    assert not retr.annotate("Tom Reed repairs old boats. She resigned in May.", "coref").stages["coref"].additions


@needs_bases
def test_a_passage_is_found_by_the_name_that_it_refers_to(tmp_path, words):
    text = "Maria Okafor became the head of the bank in 2019. She resigned in May after a long dispute with the board."
    records = [{"id": "bank", "text": text}, {"id": "boats", "text": SAILOR}]
    index, corpus = ("--index", tmp_path / "index"), write_jsonl(tmp_path / "corpus.jsonl", records)
    options = ("--model", words, "--reranker", "none", "--chunk-tokens", 16, "--language", "en")
    cli("index", corpus, "--enrich", "coref,pos", *options, *index)
    where = ("--where", "'resign' IN verbs AND 'Maria Okafor' IN entities")
    shown = cli("search", "Okafor resigned", "-k", 1, "--mode", "keyword", "--explain", *where, *index).stdout
    assert "She resigned in May" in shown
    assert "added: Maria Okafor" in shown


@needs_bases
def test_annotate_shows_clusters_by_default(tmp_path):
    assert "[1] Tom Reed · He" in cli("annotate", "--say", SAILOR).stdout
    (tmp_path / "out.conllu").write_text(cli("annotate", "--say", SAILOR, "--conllu").stdout)
    [document] = read_documents(tmp_path / "out.conllu")
    assert [(0, 1), (8, 8)] in document.clusters


@needs_bases
def test_the_dialogue_model_converses_over_the_example_table():
    chat = Chat(EXAMPLES / "restaurant.csv", book=lambda booking: "R-17")
    first = chat.say("I'd like a cheap Italian restaurant.")
    assert (first.state, first.matches) == ({"restaurant": {"food": "italian", "pricerange": "cheap"}}, 1)
    assert "Nonna Brisa" in first.text
    assert "01632 960102" in chat.say("What's their phone number?").text
    assert "R-17" in chat.say("Please book a table for two on Friday at 7pm.").text
    assert {"people": "2", "day": "friday", "time": "19:00"}.items() <= chat.state["restaurant"].items()


@needs_bases
def test_conversations_are_filtered_by_what_was_wanted(new_index):
    index = new_index(enrich="dialogue")
    summary = index.add(EXAMPLES / "conversations.jsonl")
    assert (summary.annotated, summary.not_annotated) == ({"dialogue": 4}, {"dialogue": 1})
    [hit] = index.search("parking", speaker="user", where="dialogue.hotel.area = 'north'", mode="keyword")
    assert hit.id == "call-1"
