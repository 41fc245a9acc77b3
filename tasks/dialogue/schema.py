"""What a model knows of its domains. All of it is learnt from the training conversations and the tables."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from retr.tasks.dialogue.dialogues import Dialogue, Turn
from retr.tasks.dialogue.tables import AT_LEAST, AT_MOST, EQUAL, Conditions, Row, Table
from retr.tasks.dialogue.topics import cues_in
from retr.tasks.dialogue.wording import quantity

_BOUND = 0.5  # A slot is a bound if more than this share of the rows offered lie to one side of its value.
_FEWEST_OFFERS = 3
_NEEDED = 0.8  # A booking needs a slot if more than this share of bookings had it.


@dataclass(frozen=True)
class Domain:
    comparisons: dict[str, str]
    """For each slot, how its value is compared with the column of its name."""
    columns: list[str]
    key: str | None
    """The column by which replies name a row."""
    needs: list[str]
    """The slots that a booking cannot do without, besides the row."""
    cues: list[str] = field(default_factory=list)
    """Words that are common in talk about it, and rare in talk about anything else."""

    def search(self, table: Table, wanted: Mapping[str, str]) -> tuple[Conditions, tuple[int, ...]]:
        """A row that is asked for by name is found even if it does not meet the other wishes."""
        conditions = table.conditions(wanted, self.comparisons)
        by_name = tuple(condition for condition in conditions if condition[0] == self.key)
        if by_name and not table.find(conditions):
            conditions = by_name
        return conditions, table.find(conditions)


Schema = dict[str, Domain]


def read_schema(config: Mapping[str, Any]) -> Schema:
    return {name: Domain(**domain) for name, domain in config.items()}


def names_in(schema: Schema) -> dict[str, set[str]]:
    """Each domain's slots and columns."""
    return {name: {*domain.comparisons, *domain.columns} for name, domain in schema.items()}


def slots_in(dialogues: Sequence[Dialogue]) -> dict[str, set[str]]:
    slots: dict[str, set[str]] = {name: set() for dialogue in dialogues for name in dialogue.domains}
    for name, values in (item for dialogue in dialogues for turn in dialogue.turns for item in turn.state.items()):
        slots[name].update(values)
    return slots


def learn_schema(
    dialogues: Sequence[Dialogue], tables: Mapping[str, Table], named: Sequence[tuple[Turn, str, list[Row]]]
) -> Schema:
    """`named` has, for each time that a reply gives a value which identifies rows, its turn, column and rows."""
    schema, cues = {}, cues_in(dialogues)
    for domain, slots in sorted(slots_in(dialogues).items()):
        offers = [(turn.state.get(domain, {}), column, rows) for turn, column, rows in named if turn.domain == domain]
        key = max(Counter(column for _, column, _ in offers).items(), key=lambda item: item[1], default=(None,))[0]
        sides: dict[str, Counter[str]] = defaultdict(Counter)
        for wanted, column, rows in offers:
            if column == key and len(rows) == 1:
                for slot, side in _sides(wanted, rows[0]):
                    sides[slot][side] += 1
        columns = tables[domain].columns if domain in tables else []
        booked = [turn.state.get(domain, {}) for one in dialogues for turn in one.turns if domain in turn.booking]
        usual = {slot for slot in slots if sum(slot in wanted for wanted in booked) > _NEEDED * len(booked)}
        schema[domain] = Domain(
            {slot: _comparison(sides[slot]) for slot in sorted(slots)},
            columns,
            key,
            sorted(usual.difference(columns)),
            cues.get(domain, []),
        )
    return schema


def _sides(wanted: Mapping[str, str], row: Row) -> Iterator[tuple[str, str]]:
    for slot in wanted.keys() & row.keys():
        asked, offered = quantity(wanted[slot]), quantity(row[slot])
        if asked is not None and offered is not None:
            yield slot, EQUAL if offered == asked else AT_LEAST if offered > asked else AT_MOST


def _comparison(sides: Counter[str]) -> str:
    bounds = (side for side in (AT_LEAST, AT_MOST) if sides[side] >= max(_FEWEST_OFFERS, _BOUND * sides.total()))
    return next(bounds, EQUAL)
