"""The stage that lets a passage be found by the names that it refers to."""

import os
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from types import MappingProxyType

from retr.enrich.stage import Addition, Annotation, Document, Span
from retr.errors import UsageError
from retr.models.runtime import on_all_cores
from retr.models.source import pin
from retr.tasks.coref import data
from retr.tasks.coref.genders import Genders
from retr.tasks.coref.names import all_names, fullest_forms, is_speaker_or_hearer, kinds_of, name_in, referents
from retr.tasks.coref.resolver import Mention, Resolver
from retr.tasks.learning.documents import Text
from retr.tasks.learning.folder import ModelFolder, kept_loaded
from retr.tasks.pos.tagger import Tagger
from retr.text.language import ENGLISH

MIN_CONFIDENCE = 0.8  # The lowest at which benchmarks/names.py finds 85% right on both held-out splits.

_LONG_TEXT = 20_000  # Characters. Such a text is spread over the cores; shorter ones take a core each.
_LONGEST_FIRST_MENTION = 4


class CorefStage:
    name = "coref"
    fields = MappingProxyType({"entities": ["text"]})
    text_only = True

    def __init__(self, model: str | os.PathLike[str] | None = None, *, min_confidence: float = MIN_CONFIDENCE) -> None:
        if not 0 < min_confidence <= 1:
            raise UsageError(f"min_confidence is {min_confidence}, and must be above 0 and at most 1.")
        folder = ModelFolder.open("coref", model)
        self.model, self.languages, self._min_confidence = folder.path, [folder.config["language"]], min_confidence
        self._genders = Genders(folder.config["genders"])
        # English names are found by the shipped tagger, so another tagger would be another version.
        self._tagger = ModelFolder.open("pos", None).path if self.languages == [ENGLISH] else None
        tagger = str(pin(self._tagger).revision)[:8] if self._tagger else "0"
        self.version = f"2-{tagger}-{min_confidence:g}"

    def annotate(self, documents: Sequence[Document]) -> list[Annotation]:
        _ = self._models  # Loaded once, and not by each core.
        short = iter(on_all_cores(self._annotate, [each for each in documents if len(each.text) < _LONG_TEXT]))
        return [next(short) if len(each.text) < _LONG_TEXT else self._annotate(each, spread=True) for each in documents]

    @cached_property
    def _models(self) -> tuple[Resolver, Tagger | None]:
        tagger = kept_loaded(Tagger.load, self._tagger) if self._tagger else None
        return kept_loaded(Resolver.load, self.model), tagger

    def _annotate(self, document: Document, *, spread: bool = False) -> Annotation:
        text = Text.of(document)
        starts = [start for sentence in text.sentences for start in sentence.starts]
        ends = [sentence.end(position) for sentence in text.sentences for position in range(len(sentence.words))]
        mentions = self._models[0].mentions(data.Document(document.id, text.words), spread=spread)
        sizes = Counter(mention.entity for mention in mentions)
        places, others = self._places_of_names(text, mentions)
        written = [place and text.between(starts[place[0]], ends[place[1]]) for place in places]
        names = fullest_forms(mentions, written)

        spans, additions = [], []
        clusters: dict[int, int] = {}
        entities: Counter[str] = Counter()
        for mention, own, (name, chance) in zip(mentions, written, referents(mentions, names), strict=True):
            start, end = starts[mention.span[0]], ends[mention.span[1]]
            if sizes[mention.entity] == 1:
                continue
            said = text.between(start, end)
            is_unfit = self._tagger and (is_speaker_or_hearer(said) or self._genders.disagree(said, name))
            if chance < self._min_confidence or is_unfit:
                name = ""
            entities.update([name] if name else [])
            if start >= 0:
                spans.append(Span(start, end, name, clusters.setdefault(mention.entity, len(clusters) + 1)))
                if name and name != own:
                    additions.append(Addition(start, end, name))
        linked = {n for m, place in zip(mentions, places, strict=True) if place and sizes[m.entity] > 1 for n in place}
        entities.update(text.between(starts[a], ends[b]) for a, b in others if a not in linked and b not in linked)
        return Annotation({"entities": [name for name, _ in entities.most_common()]}, spans, additions)

    def _places_of_names(self, text: Text, mentions: list[Mention]) -> tuple[list[data.Span | None], list[data.Span]]:
        """The name in each mention, if it has one; and every name in the text, since one said once is no mention."""
        resolver, tagger = self._models
        if tagger:
            kinds = "".join(kinds_of(each.words, each.upos, each.xpos) for each in tagger.tag(text.words))
            return [name_in(mention.span, kinds) for mention in mentions], all_names(kinds, text.words)
        # Without tags, a thing is called whatever short phrase introduces it, unless that is a pronoun or the like.
        words, common = [word for sentence in text.words for word in sentence], set(resolver.config["common_mentions"])
        places: list[data.Span | None] = []
        named: set[int] = set()
        for mention in mentions:
            phrase = words[mention.span[0] : mention.span[1] + 1]
            is_name = len(phrase) <= _LONGEST_FIRST_MENTION and " ".join(phrase).lower() not in common
            places.append(mention.span if is_name and mention.entity not in named else None)
            named.update([mention.entity] if is_name else [])
        return places, []
