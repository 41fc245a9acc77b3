"""What an index was built with: chosen once, stored in the manifest, and reused."""

import logging
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from retr.enrich.finding import Stages, StageSettings, choose_stages, listed, refuse_other_stages
from retr.errors import ModelError, SettingsError, UsageError
from retr.indexers.snapshot import Snapshot
from retr.layout import Layout
from retr.limits import MIN_CHUNK_TOKENS
from retr.models import cache, catalog
from retr.models.encoder import Encoder
from retr.models.gpu import on_gpu
from retr.models.reranker import Reranker
from retr.models.source import ModelRef, pin
from retr.text.language import main_language

NO_MODEL = "none"

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Choices:
    """What the user asked for. None means: as stored, or else the default."""

    model: str | os.PathLike[str] | None = None
    reranker: str | os.PathLike[str] | None = None
    chunk_tokens: int | None = None
    language: str | None = None
    quantise: bool | None = None
    enrich: Stages | None = None
    offered: Stages | None = None  # Objects to use for the stages that the index has, which ask for no change.

    @property
    def stages(self) -> Stages:
        return listed(self.offered if self.enrich is None else self.enrich)

    def __post_init__(self) -> None:
        if self.enrich is not None:
            object.__setattr__(self, "enrich", listed(self.enrich))  # It may be an iterator, and is read many times.
        if self.chunk_tokens is not None and self.chunk_tokens < MIN_CHUNK_TOKENS:
            raise UsageError(f"chunk_tokens is {self.chunk_tokens}, and must be at least {MIN_CHUNK_TOKENS}.")
        if self.language is not None and not (len(self.language) in (2, 3) and self.language.islower()):
            raise UsageError(f"language is {self.language!r}, and must be an ISO 639 code such as en or de.")


@dataclass(frozen=True)
class EncoderSettings:
    model: ModelRef
    query_prefix: str
    passage_prefix: str
    pooling: str | None
    dimensions: int
    max_tokens: int


@dataclass(frozen=True)
class SourceSettings:
    named: Layout  # By the user.
    found: Layout  # In the records.
    reading: dict[str, Any]
    formerly: tuple[str, ...] = ()  # The paths from which it has moved.


@dataclass(frozen=True)
class Tuning:
    """How search mixes its stages."""

    dense_weight: float = 0.6
    rerank_weight: float = 0.3
    rerank_depth: int = 20

    def __post_init__(self) -> None:
        if not (0 <= self.dense_weight <= 1 and 0 <= self.rerank_weight <= 1 and self.rerank_depth >= 1):
            raise UsageError(f"{self} is out of range: weights are from 0 to 1, and the depth is at least 1.")


@dataclass(frozen=True)
class Settings:
    """An index that has had no text yet may lack a language, and the models that follow from it."""

    encoder: EncoderSettings | None = None
    reranker: ModelRef | None = None
    language: str | None = None
    chunk_tokens: int | None = None
    quantise: bool = True
    chosen: tuple[str, ...] = ()  # Which of `Choices` the user made.
    sources: dict[str, SourceSettings] = field(default_factory=dict)
    stages: tuple[StageSettings, ...] = ()
    tuning: Tuning | None = None
    matcher: dict[str, Any] | None = None
    vector_field: str | None = None  # Under which records give their own vectors, and get them back.
    vector_size: int | None = None

    @classmethod
    def load(cls, stored: dict[str, Any]) -> "Settings":
        def layout(fields: dict[str, list[str]]) -> Layout:
            return Layout(tuple(fields["id"]), tuple(fields["text"]))

        if not stored:
            return cls()
        encoder, reranker = stored["encoder"], stored["reranker"]
        nested: dict[str, Any] = {
            "encoder": encoder and EncoderSettings(**encoder | {"model": ModelRef(**encoder["model"])}),
            "reranker": reranker and ModelRef(**reranker),
            "chosen": tuple(stored["chosen"]),
            "stages": tuple(map(StageSettings.load, stored["stages"])),
            "tuning": stored["tuning"] and Tuning(**stored["tuning"]),
            "sources": {
                name: SourceSettings(
                    layout(source["named"]), layout(source["found"]), source["reading"], tuple(source["formerly"])
                )
                for name, source in stored["sources"].items()
            },
        }
        return cls(**stored | nested)

    def dump(self) -> dict[str, Any]:
        return asdict(self)

    @property
    def passage_tokens(self) -> int | None:
        return self.chunk_tokens or (self.encoder.max_tokens if self.encoder else None)

    @property
    def dimensions(self) -> int | None:
        return self.encoder.dimensions if self.encoder else self.vector_size

    @property
    def model(self) -> ModelRef | None:
        return self.encoder.model if self.encoder else None

    @property
    def models(self) -> list[ModelRef]:
        return [model for model in (self.model, self.reranker, *(stage.model for stage in self.stages)) if model]

    @property
    def expects_english(self) -> bool:
        """Whether retr itself chose an encoder that knows only English."""
        is_default = self.encoder is not None and self.encoder.model.name == catalog.ENGLISH_ENCODER
        return is_default and not {"model", "language"}.intersection(self.chosen)

    def load_encoder(self, models: Path, texts: int = 1) -> Encoder:
        """The number of `texts` decides whether a GPU is worth it."""
        assert self.encoder is not None
        model = cache.load(self.encoder.model, "encoder", quantised=self.quantise, models=models)
        gpu = on_gpu(self.encoder.model, model.spec, models, texts)
        return Encoder(model, self.encoder.query_prefix, self.encoder.passage_prefix, gpu)

    def load_reranker(self, models: Path, texts: int = 1) -> Reranker:
        assert self.reranker is not None
        model = cache.load(self.reranker, "reranker", quantised=self.quantise, models=models)
        return Reranker(model, on_gpu(self.reranker, model.spec, models, texts))


_parsed: WeakKeyDictionary[Snapshot, Settings] = WeakKeyDictionary()


def settings_of(snapshot: Snapshot) -> Settings:
    if (settings := _parsed.get(snapshot.whole)) is None:
        settings = _parsed[snapshot.whole] = Settings.load(snapshot.manifest.settings)
    return settings


def refuse_conflicts(stored: Settings, choices: Choices) -> None:
    """New documents must be encoded as the old ones were."""

    def refuse(option: str, held: object, asked: object) -> None:
        remedy = f"--{'' if asked else 'no-'}{option}" if isinstance(asked, bool) else f"--{option} {asked}"
        raise SettingsError(
            f"This index was built with {option} {held}, not {asked}. Leave the option out to keep that, or run "
            f"`retr reindex {remedy}` to change it."
        )

    for option, held, asked in (
        ("model", stored.model, choices.model),
        ("reranker", stored.reranker, choices.reranker),
    ):
        if asked is None or (held is None and asked == NO_MODEL):
            continue
        if held is None or asked == NO_MODEL or not held.is_same_model(pin(asked, held)):
            name = f"{held.name} (revision {(held.revision or 'main')[:8]})" if held else NO_MODEL
            refuse(option, name, asked)
    for option, value, wanted in (
        ("chunk-tokens", stored.passage_tokens, choices.chunk_tokens),
        ("language", stored.language, choices.language),
        ("quantise", stored.quantise, choices.quantise),
    ):
        if wanted is not None and wanted != value:
            refuse(option, value, wanted)
    if choices.enrich is not None:
        refuse_other_stages(stored.stages, choices.enrich)


def choose(base: Settings, choices: Choices, sample: Sequence[str], models: Path) -> Settings:
    """Settings for an index that is new or being rebuilt. The user's earlier choices hold unless replaced."""
    made = {name for name, value in vars(choices).items() if value is not None and name != "offered"}
    chosen = made.union(base.chosen)
    settings = replace(
        base,
        chosen=tuple(sorted(chosen)),
        chunk_tokens=choices.chunk_tokens or base.chunk_tokens,
        quantise=base.quantise if choices.quantise is None else choices.quantise,
        language=choices.language or base.language,
        stages=choose_stages(base.stages, choices.enrich, choices.stages, models),
    )
    defaults: tuple[str, str] | None = None
    if "language" in chosen:
        defaults = catalog.defaults(multilingual=settings.language != "en")
    elif sample:
        language, multilingual = main_language(sample)
        settings, defaults = replace(settings, language=language), catalog.defaults(multilingual=multilingual)

    if choices.model == NO_MODEL:
        settings = replace(settings, encoder=None)
    elif choices.model is not None:
        settings = _with_encoder(settings, pin(choices.model, base.model), models)
    elif defaults and "model" not in chosen:
        settings = _with_encoder(settings, pin(defaults[0], base.model), models)
    if settings.encoder and (settings.chunk_tokens or 0) > settings.encoder.max_tokens:
        raise SettingsError(
            f"chunk-tokens is {settings.chunk_tokens}, but {settings.encoder.model.name} takes at most "
            f"{settings.encoder.max_tokens}. Give a smaller --chunk-tokens."
        )

    if choices.reranker == NO_MODEL:
        settings = replace(settings, reranker=None)
    elif choices.reranker is not None:
        settings = replace(settings, reranker=pin(choices.reranker, base.reranker))
        settings.load_reranker(models)  # A wrong one should fail now, not at the first search.
    elif defaults and "reranker" not in chosen:
        settings = replace(settings, reranker=_pin_if_reachable(defaults[1], base.reranker))
    if settings.language:
        names = (model.name if model else NO_MODEL for model in (settings.model, settings.reranker))
        log.info("Language: %s. Encoder: %s. Re-ranker: %s.", settings.language, *names)
    return settings


def without_stale_fits(settings: Settings, before: Settings) -> Settings:
    """Drop what was fitted to models or texts that the index no longer has."""

    def has_changed(*names: str) -> bool:
        return any(getattr(settings, name) != getattr(before, name) for name in names)

    is_recoded = has_changed("model", "quantise", "sources", "stages")
    if settings.matcher and is_recoded:
        log.warning("The stored matcher no longer applies, and is dropped. Fit one with `retr match --labels`.")
        settings = replace(settings, matcher=None)
    if settings.tuning and (is_recoded or has_changed("reranker", "passage_tokens", "language")):
        log.warning("The stored tuning no longer applies, and is dropped. Run `retr tune` again.")
        settings = replace(settings, tuning=None)
    return settings


def _with_encoder(settings: Settings, model: ModelRef, models: Path) -> Settings:
    spec = cache.load(model, "encoder", quantised=settings.quantise, models=models).spec
    facts = (spec.query_prefix, spec.passage_prefix, spec.pooling, spec.dimensions, spec.max_tokens)
    return replace(settings, encoder=EncoderSettings(model, *facts))


def _pin_if_reachable(name: str, known: ModelRef | None) -> ModelRef:
    """Indexing offline must not fail over a default re-ranker that may never be used."""
    try:
        return pin(name, known)
    except ModelError:
        return ModelRef(name)
