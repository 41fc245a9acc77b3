"""Finds stages by name, and describes them as the manifest records them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from retr.enrich.stage import Stage
from retr.errors import RetrError, SettingsError, StageError, UsageError
from retr.indexers.fields import is_type
from retr.models.source import ModelRef, pin

ENTRY_POINTS = "retr.stages"
NO_STAGES = "none"

Stages = str | Stage | Iterable[str | Stage]
"""Each is an object, `NAME` or `NAME=FOLDER`. One string may hold several, with commas between."""

_NAME = re.compile(r"[A-Za-z]\w*", re.ASCII)


@dataclass(frozen=True)
class StageSettings:
    name: str
    version: str
    fields: dict[str, Any]
    languages: list[str] | None
    text_only: bool
    model: ModelRef | None
    argument: str | None = None  # What followed `=`.

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "StageSettings":
        return replace(cls(**stored), model=stored["model"] and ModelRef(**stored["model"]))

    @property
    def identity(self) -> str:
        """All that an annotation depends on, but for the document."""
        detail = self.model.revision if self.model else self.argument
        return f"{self.version} {detail}" if detail else self.version


def listed(asked: Stages | None) -> list[str | Stage]:
    items: Iterable[Any] = asked if isinstance(asked, Iterable) and not isinstance(asked, str) else [asked]
    parts = (item.split(",") if isinstance(item, str) else [item] for item in items if item is not None)
    found = [part.strip() if isinstance(part, str) else part for each in parts for part in each]
    found = [item for item in found if item not in ("", NO_STAGES)]
    names = list(map(name_of, found))
    if repeated := next((name for name in names if names.count(name) > 1), None):
        raise UsageError(f"The stage {repeated} is given twice.")
    return found


def name_of(item: str | Stage) -> str:
    name = item.partition("=")[0].strip() if isinstance(item, str) else getattr(item, "name", None)
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise UsageError(f"A stage's name is letters, digits and _, such as coref or pos, and not {name!r}.")
    return name


def find(item: str | Stage) -> tuple[Stage, StageSettings]:
    if not isinstance(item, str):
        return item, _describe(item, None)
    name, argument = name_of(item), item.partition("=")[2].strip() or None
    if (stage := _create(name, argument)) is None:
        raise UsageError(f"There is no stage {name!r}. The installed stages are: {', '.join(sorted(_installed()))}.")
    return stage, _describe(stage, argument)


def reopen(held: StageSettings, given: Stages | None, models: Path) -> tuple[Stage, StageSettings] | None:
    """An index's stage as it is today, from among the objects `given` or the installed ones; or None."""
    for item in listed(given):
        if not isinstance(item, str) and item.name == held.name:
            return find(item)
    stage = _create(held.name, held.model.place(models) if held.model else held.argument)
    if stage is None:
        return None
    now = _describe(stage, held.argument)
    if held.model and now.model and held.model.is_same_model(now.model):
        now = replace(now, model=held.model)  # Under the name of the folder that it first came from.
    return stage, now


def require(held: StageSettings, given: Stages | None, models: Path) -> Stage:
    """New documents must be annotated as the old ones were."""
    found = reopen(held, given, models)
    if found is None:
        raise SettingsError(
            f"This index was built with the stage {held.name}, which is not installed. Install it, pass it to "
            f"Index.open as `enrich`, or drop it with `retr reindex --enrich` and the stages to keep, or {NO_STAGES}."
        )
    if found[1].identity != held.identity:
        raise SettingsError(
            f"This index was built with version {held.identity} of the stage {held.name}, and this is version "
            f"{found[1].identity}. Run `retr reindex` to annotate every document with it."
        )
    return found[0]


def choose_stages(
    held: Sequence[StageSettings], asked: Stages | None, given: Stages, models: Path
) -> tuple[StageSettings, ...]:
    """For an index that is new or being rebuilt. Unless others are asked for, its stages are brought up to date."""

    def kept(stage: StageSettings) -> StageSettings:
        return found[1] if (found := reopen(stage, given, models)) else stage

    if asked is None:
        return tuple(map(kept, held))
    # A bare name must not drop a model of the user's, of which the index may have the only copy. `NAME=` does.
    own = {stage.name: stage for stage in held if stage.argument}
    return tuple(kept(own[item]) if isinstance(item, str) and item in own else find(item)[1] for item in listed(asked))


def refuse_other_stages(held: Sequence[StageSettings], asked: Stages) -> None:
    """A bare name means the index's own model, whichever that is."""
    items, stages = listed(asked), {stage.name: stage for stage in held}
    is_same = {name_of(item) for item in items} == stages.keys()
    exact = (item for item in items if isinstance(item, str) and "=" in item)
    if not is_same or any(find(item)[1].identity != stages[name_of(item)].identity for item in exact):
        wanted = ",".join(item if isinstance(item, str) else item.name for item in items) or NO_STAGES
        built = ("another model for " * is_same) + (",".join(stages) or "no stages")
        raise SettingsError(
            f"This index was built with {built}, not {wanted}. Leave --enrich out to keep that, or run "
            f"`retr reindex --enrich {wanted}` to change it."
        )


def _installed() -> dict[str, Any]:
    from importlib.metadata import entry_points

    return {entry.name: entry for entry in entry_points(group=ENTRY_POINTS)}


def _create(name: str, argument: str | None) -> Stage | None:
    if (entry := _installed().get(name)) is None:
        return None
    try:
        stage: Stage = entry.load()(*([] if argument is None else [argument]))
    except RetrError:
        raise
    except Exception as error:
        raise StageError(f"Cannot load the stage {name} from {entry.value}: {error!r}.") from error
    if getattr(stage, "name", None) != name:
        raise StageError(f"The entry point {name} must give a stage whose `name` is {name!r}.")
    return stage


def _describe(stage: Any, argument: str | None) -> StageSettings:
    name = name_of(stage)
    if isinstance(stage, type):
        raise UsageError(f"Give an instance of the stage {name}, not its class: {stage.__name__}().")
    if missing := [part for part in ("version", "fields", "annotate") if not hasattr(stage, part)]:
        raise UsageError(f"The stage {name} has no `{missing[0]}`. See retr.Stage for what a stage needs.")
    if not isinstance(stage.fields, Mapping) or not all(map(is_type, stage.fields.values())):
        raise UsageError(
            f"The `fields` of the stage {name} must give each field's type: text, integer, float, boolean, date, "
            'timestamp, a list such as ["text"], or an object such as {"amount": "float"}.'
        )
    languages, folder = getattr(stage, "languages", None), getattr(stage, "model", None)
    model = pin(folder) if isinstance(folder, Path) else None
    return StageSettings(
        name=name,
        version=str(stage.version),
        fields=dict(stage.fields),
        languages=None if languages is None else sorted([languages] if isinstance(languages, str) else languages),
        text_only=bool(getattr(stage, "text_only", False)),
        model=model,
        argument=argument,
    )
