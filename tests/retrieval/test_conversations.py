import pytest

import retr
from retr.errors import InputError, SettingsError, UsageError
from retr.text.conversations import messages_in
from support import MODES, cli, ids, json_lines

SAID = ["Is there a garden by the river?", "There is a garden, and a bridge.", "Then I will take the wagon."]


def turns(speakers, speaker="speaker", text="text"):
    return [{speaker: speakers[n % 2], text: said} for n, said in enumerate(SAID)]


def transcript(line, speakers=("Customer", "Agent")):
    return {"text": "\n".join(line.format(speakers[n % 2], said) for n, said in enumerate(SAID))}


FORMS = {
    "turns": {"turns": turns(["user", "system"])},
    "openai": {"messages": turns(["user", "assistant"], "role", "content")},
    "sharegpt": {"conversations": turns(["human", "gpt"], "from", "value")},
    "parts": {
        "messages": [
            t | {"content": [{"type": "text", "text": t["content"]}]} for t in turns(["user", "ai"], "role", "content")
        ]
    },
    "one side named": {"Turns": turns(["Ada Byron", "Support"], "Sender Name", "Message")},
    "names and roles": {"turns": [t | {"speaker": "Kim"} for t in turns(["customer", "agent"], "role")]},
    "a flag": {"messages": turns([False, True], "is_agent")},
    "a name that comes once": transcript("{}: {}", ("Customer", "Maria")),
    "no speakers": {"dialog": SAID},
    "exchanges": {"turns": [{"user": SAID[0], "system": SAID[1]}, {"user": SAID[2]}]},
    "labelled lines": {"turns": transcript("{}: {}")["text"].splitlines()},
    "transcript": transcript("{}: {}"),
    "times": transcript("[10:02:11] {}: {}\n"),
    "markdown": transcript("**{}:** {}\n", ("Caller", "Agent (Sam)")),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_is_cut_at_turns_and_searched_by_side(form, index):
    index.add([FORMS[form] | {"id": "talk"}, {"id": "note", "text": "A garden."}])
    assert index.info().passages == 4
    for speaker, expected in (("user", [1, 3]), ("CUSTOMER", [1, 3]), ("agent", [2]), ("assistant", [2])):
        hits = index.search("garden", speaker=speaker, per_document=5)
        assert sorted(hit.metadata["turn"] for hit in hits) == expected
        assert all(hit.text.endswith(SAID[hit.metadata["turn"] - 1]) for hit in hits)
    assert index.get("talk") == FORMS[form] | {"id": "talk"}


@pytest.mark.parametrize("mode", MODES)
def test_a_speaker_is_found_by_name_and_with_other_filters(mode, index):
    index.add(
        [
            transcript("{}: {}", ("Ada", "Bo"))
            | {"text": transcript("{}: {}", ("Ada", "Bo"))["text"] + "\nBo: Good.", "id": str(n), "n": n}
            for n in range(3)
        ]
    )
    hits = index.search("garden", speaker="bo", where="n > 0", mode=mode)
    assert sorted((hit.id, hit.metadata["speaker"], hit.metadata["turn"]) for hit in hits) == [
        ("1", "Bo", 2),
        ("2", "Bo", 2),
    ]
    assert not index.search("garden", speaker="Eve", mode=mode)
    with pytest.raises(UsageError, match="speaker"):
        index.search("garden", speaker=" ")


def test_instructions_and_tools_are_on_neither_side_and_a_description_is_kept(index):
    messages = [
        {"role": "system", "content": "Speak of the castle."},
        {"role": "user", "content": "Which castle?"},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1"}]},
        {"role": "tool", "content": "castle 7"},
        {"role": "assistant", "content": "The silver castle."},
    ]
    index.add({"id": "1", "description": "About a dragon.", "messages": messages})
    assert [hit.text for hit in index.search("castle", speaker="assistant", per_document=9)] == [
        "assistant: The silver castle."
    ]
    [hit] = index.search("dragon", mode="keyword")
    assert hit.text == "About a dragon."
    assert "turn" not in hit.metadata


@pytest.mark.parametrize(
    "text",
    [
        "Name: Kettle\nPrice: 12\n\nName: Toaster\nPrice: 30\n\nName: Iron\nPrice: 9",
        "host: db.example\nuser: admin\nmodel: small\nport: 5432",
        "From: Ada\nTo: Bo\nSubject: Lunch\n\nShall we?\n\nFrom: Bo\nTo: Ada\nSubject: Re: Lunch\n\nYes",
        "Note: this matters.\nSome prose follows here.\nNote: so does this.\nWarning: and this.",
    ],
)
def test_labelled_lines_are_not_always_a_conversation(text):
    assert messages_in({"text": text}, text) == []


def test_a_label_that_comes_once_stays_inside_its_turn():
    text = "Call of 3 May\n\nUser: It shows this.\nError: disk full\nAgent: I see.\n\nPlease wait."
    assert [(m.speaker, m.text) for m in messages_in({}, text)] == [
        ("User", "It shows this.\nError: disk full"),
        ("Agent", "I see.\n\nPlease wait."),
    ]


EXPORT = """ticket,sent_at,sender_role,message,plan
7,2024-05-01 10:02,agent,The ladder is on its way.,gold
8,2024-05-01 09:00,customer,My mirror broke.,basic
7,2024-05-01 10:01,customer,Where is my ladder?,gold
"""


def test_an_export_is_grouped_put_in_order_and_remembered(index, tmp_path):
    (export := tmp_path / "export.csv").write_text(EXPORT)
    cli("index", export, "--group-by", "ticket", "--index", index.path)
    [hit] = json_lines(
        cli("search", "ladder", "--speaker", "user", "--where", "plan = 'gold'", "--json", "--index", index.path).stdout
    )
    assert (hit["id"], hit["text"], hit["metadata"]["turn"]) == ("7", "customer: Where is my ladder?", 1)
    assert [turn["sent_at"][11:16] for turn in index.get("7")["turns"]] == ["10:01", "10:02"]
    export.write_text(EXPORT + "8,2024-05-01 09:05,agent,We will send a new mirror.,basic\n")
    summary = index.add(export)
    assert (summary.added, summary.updated, summary.unchanged, summary.encoded_passages) == (0, 1, 1, 1)
    with pytest.raises(SettingsError, match="--group-by ticket"):
        index.add(export, group_by="plan")


def test_grouping_names_what_it_cannot_find(index):
    rows = [{"chat": 1, "who": "user", "words": "A river."}, {"chat": 1, "who": "bot", "words": "A stone."}]
    with pytest.raises(InputError, match=r"record 1: the field 'ticket'.*chat, who, words"):
        index.add(rows, group_by="ticket")
    with pytest.raises(InputError, match="Name it with --text: who, words"):
        index.add(rows, group_by="chat")
    index.add(rows, group_by="chat", text="words")
    assert ids(retr.Index.open(index.path).search("stone", speaker="bot")) == ["1"]


def test_grouping_keeps_a_column_called_text_and_sorts_across_time_zones(index):
    rows = [
        {"ticket": 1, "inbound": False, "text": "b", "body": "A stone.", "sent_at": "2024-05-01T08:05Z"},
        {"ticket": 1, "inbound": True, "text": "a", "body": "A river.", "sent_at": "2024-05-01T10:00+02:00"},
    ]
    index.add(rows, group_by="ticket", text="body")
    assert [(turn["speaker"], turn["text"], turn["text_2"]) for turn in index.get(1)["turns"]] == [
        ("user", "A river.", "a"),
        ("system", "A stone.", "b"),
    ]


@pytest.mark.parametrize("items", [["river", "stone"], [{"start": 0, "text": "river"}, {"start": 3, "text": "stone"}]])
def test_subtitles_and_logs_get_no_speakers(items, index):
    index.add({"transcript": items})
    assert [hit.text for hit in index.search("river")] == ["river\nstone"]
    assert not index.search("river", speaker="user")
