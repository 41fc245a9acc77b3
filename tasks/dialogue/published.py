"""Reads the records of MultiWOZ 2.1 and CamRest676 in the form in which they were published."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from retr.indexers.records import Record
from retr.tasks.dialogue.dialogues import ANY, NONE, REFERENCE, Dialogue, Goal, State, Turn
from retr.tasks.dialogue.wording import name_of, plain

_UNSET = ("", "none", "not mentioned", "not men", "not")
_NO_WISH = ("dont care", "don't care", "do not care", "does not care", "doesn't care")
_SCORED_REQUESTS = frozenset({"address", "phone", "postcode", "trainid"})  # The benchmark's success counts no others.
_ACT_NAMES = {"offerbooked": "book"}
_ACT_SLOTS = {
    "addr": "address", "arrive": "arriveby", "car": "type", "choice": "count", "depart": "departure",
    "dest": "destination", "fee": "entrancefee", "id": "trainid", "leave": "leaveat", "post": "postcode",
    "price": "pricerange", "ref": REFERENCE, "ticket": "price",
}  # fmt: skip
_CAMREST_DOMAIN = "restaurant"  # Its files name none, and this lets it be combined with MultiWOZ.


def slots_of(values: Mapping[str, Any]) -> dict[str, str]:
    scalars = {slot: value for slot, value in values.items() if isinstance(value, str | int | float)}
    texts = {name_of(slot): _value(value) for slot, value in scalars.items()}
    return {slot: ANY if text in _NO_WISH else text for slot, text in texts.items() if text not in _UNSET}


def _value(value: str | float) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else plain(str(value))


def multiwoz(record: Record, name: str) -> Dialogue:
    log = record["log"]
    turns = []
    for user, system, booking in zip(log[0::2], log[1::2], multiwoz_bookings(log), strict=False):
        state = {domain: slots_of(part["semi"] | part["book"]) for domain, part in system["metadata"].items()}
        state = {domain: slots for domain, slots in state.items() if slots}
        acts = system["dialog_act"] if isinstance(system.get("dialog_act"), dict) else None
        domains = {act.partition("-")[0].lower() for act in acts or ()} & set(system["metadata"])
        domain = domains.pop() if len(domains) == 1 else None
        names = None if acts is None else _acts(acts)
        turns.append(Turn(user["text"], system["text"], state, domain, names, booking, _template(system)))
    return Dialogue(name, tuple(turns), goals=multiwoz_goals(record.get("goal", {})))


def multiwoz_bookings(log: list[Record]) -> Iterator[State]:
    """A turn lists every booking so far. This gives each turn's new ones."""
    seen = []
    for system in log[1::2]:
        made = [(domain, one) for domain, part in system["metadata"].items() for one in part["book"].get("booked", [])]
        yield {domain: slots_of(one) for domain, one in made if (domain, one) not in seen}
        seen += made


def multiwoz_goals(goal: Record) -> dict[str, Goal]:
    goals = {}
    for domain, part in goal.items():
        if isinstance(part, dict) and "info" in part:
            requests = _SCORED_REQUESTS.intersection(map(name_of, part.get("reqt", ())))
            goals[domain] = Goal(slots_of(part["info"]), requests | ({REFERENCE} if part.get("book") else set()))
    return goals


def camrest(record: Record, name: str) -> Dialogue:
    turns = []
    for turn in record["dial"]:
        user, system = turn["usr"], turn["sys"]
        slots = slots_of(dict(pair for act in user["slu"] if act["act"] == "inform" for pair in act["slots"]))
        slots.pop("slot", None)  # The mark of a request.
        acts = _acts(system["dialog_act"]) if "dialog_act" in system else None
        state = {_CAMREST_DOMAIN: slots} if slots else {}
        turns.append(Turn(user["transcript"], system["sent"], state, _CAMREST_DOMAIN, acts))
    goal = record.get("goal", {})
    constraints = slots_of(goal.get("info") or dict(goal.get("constraints", ())))
    requests = _SCORED_REQUESTS.intersection(goal.get("reqt") or goal.get("request-slots", ()))
    return Dialogue(name, tuple(turns), goals={_CAMREST_DOMAIN: Goal(constraints, requests)} if goal else {})


def prediction(turn: Record) -> tuple[str | None, State, str]:
    """A turn of a system's output, in the form that MultiWOZ's standard scorer takes: its domain, state and reply."""
    state = {
        name_of(domain): {_slot(slot.removeprefix("book")): value for slot, value in slots_of(slots).items()}
        for domain, slots in turn["state"].items()
    }
    named = [name for name in re.findall(r"\[(\w+?)_", turn.get("response", "")) if name != "value"]
    domain = name_of((turn["active_domains"] or [NONE])[0]) if "active_domains" in turn else next(iter(named), None)
    reply = re.sub(r"\[(?:\w+_)?([\w ]+)\]", lambda found: f"[{_slot(found[1])}]", turn.get("response", ""))
    return domain, {name: slots for name, slots in state.items() if slots}, reply


def _acts(acts: Mapping[str, list[list[str]]]) -> tuple[str, ...]:
    slots: dict[str, set[str]] = {}
    for label, pairs in acts.items():
        act = name_of(label.rpartition("-")[2])
        slots.setdefault(_ACT_NAMES.get(act, act), set()).update(_slot(slot) for slot, _ in pairs if slot != "none")
    return tuple(" ".join([act, *sorted(slots[act])]) for act in sorted(slots))


def _template(system: Record) -> str | None:
    if "span_info" not in system:
        return None
    words, taken = system["text"].split(), -1
    for _, slot, value, first, last in sorted(system["span_info"], key=lambda span: span[3]):
        if taken < first <= last < len(words) and value != ANY:
            words[first : last + 1], taken = [f"[{_slot(slot)}]"] + [""] * (last - first), last
    return plain(" ".join(words))


def _slot(label: str) -> str:
    return _ACT_SLOTS.get(label.lower()) or name_of(label)
