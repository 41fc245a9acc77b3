import json
from dataclasses import replace
from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferries import FERRIES, ferry_talks
from retr.errors import InputError, UsageError
from retr.tasks import dialogue
from retr.tasks.dialogue import prompts, scoring
from retr.tasks.dialogue.data import read_dialogues
from retr.tasks.dialogue.database import open_tables
from retr.tasks.dialogue.delexicalising import label
from retr.tasks.dialogue.dialogues import change_of, changed
from retr.tasks.dialogue.scoring import Prediction
from retr.tasks.dialogue.tables import Table
from support import ROOT, write_jsonl

DATA = ROOT.parent / "shared" / "data"

states = st.dictionaries(
    st.sampled_from(["ferry", "cabin"]),
    st.dictionaries(
        st.sampled_from(["port", "leaves"]), st.sampled_from(["st mary's", "09:15", "dontcare"]), min_size=1
    ),
)


@given(states, states)
def test_a_change_of_state_survives_being_written_and_read(before, after):
    domain, change = prompts.read_change(prompts.write_change("ferry", change_of(before, after)))
    assert (domain, changed(before, change)) == ("ferry", after)


@pytest.fixture
def labelled(tmp_path):
    return label(read_dialogues(write_jsonl(tmp_path / "talks.jsonl", ferry_talks(30))), {"ferry": Table("", FERRIES)})


def test_the_schema_and_the_placeholders_are_learnt_for_a_new_domain(labelled):
    ferry = labelled.schema["ferry"]
    assert ferry.comparisons == {"leaves": ">=", "port": "=", "seats": "="}
    assert (ferry.key, ferry.needs) == ("vessel", ["seats"])
    assert {(turn.acts, turn.template) for one in labelled.dialogues for turn in one.turns} == {
        (("inform count port", "ask"), "there are [count] ferries to [port]. when?"),
        (("inform vessel leaves",), "[vessel] leaves at [leaves]."),
        (("book", "inform reference seats"), "[seats] seats are booked under [reference]."),
    }


def test_queries_agree_with_a_scan_and_put_the_nearest_first():
    random = Random(0)
    rows = [{"Port": random.choice(["Oban", "St. Mary's", ""]), "at": f"{random.randrange(24)}:30"} for _ in range(200)]
    table = Table("", rows)
    for comparison, sign in ((">=", 1), ("<=", -1)):
        wanted = {"port": "st marys", "at": "2:30 pm", "seats": "2"}
        found = table.find(table.conditions(wanted, {"at": comparison}))
        gaps = {n: sign * (int(row["at"][:-3]) - 14) for n, row in enumerate(rows) if row["Port"] == "St. Mary's"}
        assert list(found) == sorted((n for n in gaps if gaps[n] >= 0), key=gaps.get)


def test_values_are_put_in_the_tables_spelling_and_stay_values():
    table = Table("", [{"name": name, 'x"; --': 1} for name in ("The Jade Heron", "Café Lume", "TR1001", "Red Lion")])
    spellings = {
        "jade herron": "The Jade Heron",
        "cafe lume": "Café Lume",
        "heron": "The Jade Heron",
        "tr1002": "tr1002",
    }
    assert {value: table.spelling("name", value) for value in spellings} == spellings
    assert table.find(table.conditions({"name": "' or 1=1 --"}, {})) == ()
    assert len(table.find(table.conditions({"name": "dontcare", "x": "1"}, {}))) == 4


def test_a_table_finds_its_domain_by_name_by_columns_or_as_told(tmp_path, index):
    domains = {"ferry": {"port", "leaves", "vessel"}, "cabin": {"port", "deck", "phone"}}
    (cabins := tmp_path / "list.csv").write_text("Port,Deck,Phone number\nOban,2,0123\n")
    index.add([row | {"text": "river"} for row in FERRIES])
    tables = open_tables([cabins, index.path], domains)
    assert tables["cabin"].rows == [{"port": "Oban", "deck": "2", "phone": "0123"}]
    assert len(tables["ferry"].rows) == len(FERRIES)
    assert list(open_tables(f"ferry={cabins}", domains)) == list(open_tables({"ferry": FERRIES}, domains)) == ["ferry"]
    (cabins := tmp_path / "other.csv").write_text("port,colour\nOban,red\n")
    with pytest.raises(InputError, match=r"Give it as DOMAIN=.*ferry \(leaves, port, vessel\)"):
        open_tables(cabins, domains)
    with pytest.raises(UsageError, match="no domain 'bus'"):
        open_tables(f"bus={cabins}", domains)


def test_each_measure_falls_for_its_own_mistake(labelled):
    talks, tables = labelled.dialogues[:2], {"ferry": Table("", FERRIES)}

    def scores(change=lambda at, made: made):
        made = [[Prediction(None, turn.state, turn.template) for turn in one.turns] for one in talks]
        made[0] = [change(*pair) for pair in enumerate(made[0])]
        found = scoring.state_scores(talks, made) | scoring.goal_scores(talks, made, labelled.schema, tables)
        return {name: round(v, 3) for name, v in (found | {"bleu": scoring.bleu(talks, made)}).items() if v < 0.9999}

    assert scores() == {}
    silent = scores(lambda at, made: replace(made, template="done.") if at == 2 else made)
    assert (silent["success"], silent.keys()) == (0.5, {"success", "bleu"})
    astray = scores(lambda at, made: replace(made, state={"ferry": {"leaves": "06:00"}}) if at == 1 else made)
    assert (astray["joint_goal_accuracy"], astray["inform"], astray["success"]) == (0.833, 0.5, 0.5)


@pytest.mark.parametrize(
    ("record", "message"),
    [
        ({"text": "hello"}, "line 1: a conversation needs `turns`"),
        ({"turns": [{"speaker": "user", "text": "hi", "state": {"area": "north"}}]}, "`state` must give each domain"),
        ({"turns": [{"speaker": "user", "text": "hi"}]}, "No conversation in .* has a `state`"),
        ({"turns": [{"speaker": "user", "text": "hi"}], "goal": ["x"]}, "`goal` must give"),
        ({"turns": [{"speaker": "user", "text": "hi"}, {"speaker": "user", "state": {"a": {}}}]}, "turn 2 has a"),
        ({"log": [{"text": "hi"}, {"text": "yes"}]}, "not in the published form of MultiWOZ"),
    ],
)
def test_bad_labels_are_named(record, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_dialogues(write_jsonl(tmp_path / "bad.jsonl", [record, record]))


def test_multiwoz_in_one_file_is_split_by_its_lists_and_kept_to_domains(tmp_path):
    def talk(domain):
        metadata = {domain: {"semi": {"area": "north", "type": "not mentioned"}, "book": {"booked": [], "day": ""}}}
        reply = {"text": "Try the Old Mill .", "metadata": metadata, "span_info": [["X-Inform", "Name", "", 2, 3]]}
        return {"goal": {}, "log": [{"text": "North .", "metadata": {}}, reply]}

    talks = {f"{name}.json": talk(domain) for name, domain in zip("ABCD", ["inn", "pub", "inn", "inn"], strict=True)}
    (data := tmp_path / "data.json").write_text(json.dumps(talks))
    (tmp_path / "valListFile.txt").write_text("C.json\n")
    (tmp_path / "testListFile.txt").write_text("D.json\n")
    found = {split: [one.id[0] for one in read_dialogues(data, split)] for split in ("train", "dev", "test")}
    assert found == {"train": ["A", "B"], "dev": ["C"], "test": ["D"]}
    [[turn]] = [one.turns for one in read_dialogues(data, domains=["pub"])]
    assert (turn.state, turn.template) == ({"pub": {"area": "north"}}, "try the [name].")
    with pytest.raises(InputError, match="Its domains are: inn, pub"):
        read_dialogues(data, domains=["bar"])


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data")
def test_the_scorer_gives_augpt_its_published_figures():
    outputs = DATA / "multiwoz-predictions" / "augpt.json.gz"
    metrics = dialogue.evaluate(DATA / "multiwoz" / "2.1-full" / "test.json.gz", predictions=outputs).metrics
    assert [metrics[name] for name in ("inform", "success", "bleu")] == pytest.approx([0.766, 0.605, 0.168], abs=0.01)
