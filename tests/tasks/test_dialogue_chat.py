import json

import pytest

import retr
from retr.errors import InputError, UsageError
from retr.tasks.dialogue import Booking, Chat
from retr.tasks.dialogue.model import DialogueModel
from retr.tasks.dialogue.stage import is_cued
from retr.tasks.dialogue.tables import Table
from support import EXAMPLES, ids

TABLE = EXAMPLES / "restaurant.csv"
CHEAP_ITALIAN = "restaurant: food italian, pricerange cheap"
FULL = f"{CHEAP_ITALIAN}, day friday, people 2, time 19:00"
BOOKED = "book, inform reference | booking was successful. it is held for 15 minutes. your reference is [reference]."
TERMS = "Nonna Brisa (day friday, people 2, time 19:00)"


class Script:
    """A language model that says what a test tells it to."""

    change = reply = ""

    def write(self, prompts, openings=None):
        if openings:
            return [f"{opening} | [name] it is. {self.reply.partition('|')[2]}" for opening in openings]
        return [self.change if prompt.endswith("state") else self.reply for prompt in prompts]

    def agree(self, prompts):
        return [0.5]


@pytest.fixture
def model(tmp_path):
    """A model's folder with a schema and no weights."""

    def domain(columns, needs):
        comparisons = dict.fromkeys(["name", "area", "pricerange", *columns, *needs], "=")
        columns = ["name", "area", "pricerange", "phone", "address", *columns]
        return {"comparisons": comparisons, "columns": columns, "key": "name", "needs": needs}

    domains = {"restaurant": domain(["food"], ["day", "people", "time"]), "hotel": domain(["parking"], ["day"])}
    (folder := tmp_path / "model").mkdir()
    (folder / "config.json").write_text(
        json.dumps({"task": "dialogue", "format": 1, "language": "en", "domains": domains})
    )
    return folder


@pytest.fixture
def scripted(monkeypatch, model):
    monkeypatch.setattr(DialogueModel, "language", script := Script())

    def start(db=TABLE, **options):
        chat = Chat(db, model=model, **options)

        def say(change, reply, text="..."):
            script.change, script.reply = change, reply
            return chat.say(text).text

        return say

    return start


@pytest.mark.parametrize(
    ("change", "template", "expected"),
    [
        (
            CHEAP_ITALIAN,
            "the [name] is an [pricerange] place on [address].",
            "The Nonna Brisa is a cheap place on 48 Tollgate Road.",
        ),
        (
            "restaurant: food italian",
            "i have [count]: the [name] or [name].",
            "I have 3: The Salted Fig or Nonna Brisa.",
        ),
        (
            "restaurant: area centre",
            "there are [count]. do you want [food] or [food]?",
            "There are 4. Do you want italian or chinese?",
        ),
        ("restaurant: area centre", "the number is [phone].", "The Salted Fig it is. The number is 01632 960101."),
        ("restaurant: food italian", "all [count] are in the [area]. which area?", "The Salted Fig it is. Which area?"),
        ("restaurant: food ethiopian", "[name] is on [phone].", "I found Injera House. I do not know the phone."),
        (
            CHEAP_ITALIAN,
            "call 01223 356354. it costs [number] pounds. anything else?",
            "Nonna Brisa it is. Anything else?",
        ),
        (CHEAP_ITALIAN, "i have booked that. anything else?", "Nonna Brisa it is. Anything else?"),
        (
            "restaurant: food thai",
            "try [name].",
            "I found no restaurant with food thai. Would you like to change something?",
        ),
        ("hotel: area north", "try [name].", "I can only help with: restaurant. What are you looking for?"),
    ],
)
def test_a_reply_says_only_what_the_table_bears_out(change, template, expected, scripted):
    assert scripted()(change, f"inform | {template}") == expected


def test_the_talk_stays_on_one_row_until_the_user_wants_another(scripted):
    say = scripted()
    assert say("restaurant: food chinese", "inform name | try [name].") == "Try Jade Heron."
    assert say("restaurant", "inform name | try [name].", "Is there another?") == "Try Paper Lantern."
    assert say("restaurant: name paper lanterns", "inform phone | call [phone].") == "Call 01632 960105."
    assert say("restaurant: food seafood", "inform name | try [name].") == "Try Tern and Tide."


def test_a_claim_about_a_yes_or_no_column_is_checked(scripted):
    say = scripted({"hotel": [{"name": "Larch Lodge", "area": "north", "parking": False, "internet": True}]})
    assert say("hotel", "inform name | [name] has free parking.") == "I found Larch Lodge. Parking: no."
    assert say("hotel", "none | it has internet.") == "It has internet."


def test_only_the_callback_books_and_only_once(scripted):
    assert scripted()(FULL, BOOKED) == "I cannot make bookings here, so Nonna Brisa is not booked."
    assert scripted(book=lambda booking: None)(FULL, BOOKED, "Book it.").startswith("That could not be booked.")
    calls = []
    say = scripted(book=lambda booking: calls.append(booking) or "R-17")
    assert (
        say("restaurant: food italian, people 2", BOOKED) == "To book The Salted Fig, I still need to know: day, time."
    )
    assert say(FULL, BOOKED, "Please book it.") == f"I have booked {TERMS}. Reference: R-17."
    assert (
        say("restaurant: name nonna brisa", BOOKED, "Book it.") == f"This is booked already: {TERMS}. Reference: R-17."
    )
    assert say("restaurant", BOOKED, "Cancel that.").startswith("I cannot cancel a booking.")
    assert say("restaurant: people 4", BOOKED, "Book for 4.").startswith("Your earlier booking stands. Shall I")
    [booking] = calls
    assert isinstance(booking, Booking)
    assert (booking.row["name"], booking.wanted["time"]) == ("Nonna Brisa", "19:00")


@pytest.mark.parametrize("text", ["Don't book it yet.", "Is a table free then?", "How do I book?"])
@pytest.mark.parametrize(("answer", "bookings"), [("Yes, please!", 1), ("No thanks", 0), ("Yes, but for three", 0)])
def test_without_a_plain_order_it_asks_before_it_books(text, answer, bookings, scripted):
    calls = []
    say = scripted(book=lambda booking: calls.append(booking) or "R-17")
    assert say(FULL, BOOKED, text) == f"Shall I book {TERMS}?"
    say("restaurant", BOOKED, answer)
    assert len(calls) == bookings


def test_a_row_of_a_list_is_chosen_by_its_place_or_confirmed(scripted):
    for text, reply in (("Book the second one.", "I have booked Nonna Brisa"), ("Book it.", "Shall I book The Salted")):
        say = scripted(book=lambda booking: "R-17")
        say("restaurant: food italian", "inform name | try [name] or [name].")
        assert say("restaurant: day friday, people 2, time 19:00", BOOKED, text).startswith(reply)


def test_a_yes_or_no_question_is_answered_from_the_row_or_not_at_all(scripted):
    say = scripted({"hotel": [{"name": "Elm Lodge", "area": "north", "parking": False}]})
    assert say("hotel", "inform name | [name] has free wifi.") == "I found Elm Lodge."
    assert say("hotel: parking yes", "none | yes it does.", "Does it have parking?") == "Parking: no."
    assert say("hotel", "ask | yes it is. anything else?", "Is it open?") == "I do not know that. Anything else?"
    assert say("hotel: name elm lodge guest house", "inform area | the area is [name].") == "The area is north."
    assert say("hotel: name oak inn", "ask | anything else?").startswith("I found no hotel with name oak inn")


def test_a_bare_hour_is_a_time_of_day():
    table = Table("trains", [{"leaves": "09:00"}, {"leaves": "11:00"}])
    assert table.find(table.conditions({"leaves": "10"}, {"leaves": ">="})) == (1,)


def test_a_column_that_the_table_lacks_is_owned_up_to_or_renamed(scripted, caplog):
    rows = [{"title": "Lume", "cuisine": "thai", "area": "north", "pricerange": "cheap"}]
    with pytest.raises(InputError, match="no column name"):
        scripted({"restaurant": rows})
    reply = "inform name food | [name] serves [food] food."
    say = scripted({"restaurant": rows}, columns={"title": "name"})
    assert "no column for: food" in caplog.text
    assert say("restaurant: food italian", reply) == "I cannot search by food. I found Lume."
    say = scripted({"restaurant": rows}, columns={"title": "name", "cuisine": "food"})
    assert say("restaurant: food thai", reply) == "Lume serves thai food."
    with pytest.raises(UsageError, match="Say a text"):
        say("", "", " ")


def test_without_a_model_the_shipped_one_is_used(monkeypatch):
    monkeypatch.setattr(DialogueModel, "language", Script())
    assert Chat(TABLE, book=print).domains == ["restaurant", "taxi"]
    assert list(DialogueModel().schema) == ["attraction", "hotel", "restaurant", "taxi", "train"]


class Keywords:
    """A language model that looks for a few words in the last utterance."""

    CHANGES = (
        ("north of", "hotel: area north"),
        ("free parking", "hotel: parking yes"),
        ("that 1", "hotel: day friday"),
        ("my parcel", "hotel: area centre"),
    )

    def write(self, prompts):
        return list(map(self.answer, prompts))

    def answer(self, prompt):
        if prompt.endswith("acts"):
            return "book, inform reference" if "reference" in prompt else "ask"
        said = prompt.partition(" | ")[0].rpartition("user: ")[2]
        return next((change for words, change in self.CHANGES if words in said), "spaceship: colour red")


def test_the_stage_makes_conversations_searchable_by_what_was_wanted(new_index, model, monkeypatch):
    monkeypatch.setattr(DialogueModel, "language", Keywords())
    index = new_index(enrich=f"dialogue={model}")
    summary = index.add(EXAMPLES / "conversations.jsonl")
    assert (summary.annotated, summary.not_annotated) == ({"dialogue": 1}, {"dialogue": 4})
    assert index.add({"id": "note", "text": "I need a hotel in the north of town."}).not_annotated == {"dialogue": 1}
    assert ids(index.search("parking", speaker="user", where="dialogue.hotel.area = 'north'")) == ["call-1"]
    [row] = index.sql("SELECT dialogue_domains AS domains, dialogue_turns AS turns FROM documents WHERE id = 'call-1'")
    assert row["domains"] == ["hotel"]
    assert [turn["state"]["hotel"]["day"] for turn in row["turns"]] == [None] * 4 + ["friday"] * 2
    assert (row["turns"][0]["acts"], row["turns"][-1]["acts"]) == (["inform area"], ["book", "inform reference"])
    assert len(index.sql("SELECT t.turn FROM documents, unnest(dialogue_turns) AS u(t) WHERE 'book' IN t.acts")) == 1
    hits = index.search("north", where="id = 'call-1'", mode="keyword", per_document=9, explain=True)
    [added] = [hit.explanation.added for hit in hits if hit.text.startswith("user: Yes, that one")]
    assert added == ("hotel: area north, parking, day friday",)
    assert ids(index.search("parcel", where="dialogue IS NULL", mode="keyword")) == ["call-5"]
    transcript = "Sam: Good morning, how can I help?\nKim: A room, please.\nSam: Where?\nKim: In the north of town."
    assert retr.annotate(transcript, f"dialogue={model}").fields["dialogue"] == {"hotel": {"area": "north"}}


def test_a_state_needs_words_of_its_domain():
    schema = DialogueModel().schema
    assert is_cued({"hotel"}, "Somewhere for three nights, with parking.", schema)
    assert not is_cued({"hotel"}, "Shall we meet on Thursday? Book the west wing for 5 people.", schema)
