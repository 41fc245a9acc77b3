"""The stage that gives a document its main verbs and key phrases."""

import os
from collections import Counter
from collections.abc import Iterator, Sequence
from types import MappingProxyType

from retr.enrich.stage import Annotation, Document, Span, Word
from retr.indexers.records import composed
from retr.models.runtime import on_all_cores
from retr.tasks.learning.documents import Text
from retr.tasks.learning.folder import ModelFolder, kept_loaded
from retr.tasks.pos.phrases import verbs_and_phrases
from retr.tasks.pos.tagger import Tagged, Tagger
from retr.text.conversations import messages_in
from retr.text.sentences import Sentence

_KEY_PHRASES = 25


class PosStage:
    name = "pos"
    version = "2"
    fields = MappingProxyType({"verbs": ["text"], "key_phrases": ["text"]})
    text_only = True

    def __init__(self, model: str | os.PathLike[str] | None = None) -> None:
        folder = ModelFolder.open("pos", model)
        self.model, self.languages = folder.path, [folder.config["language"]]

    def annotate(self, documents: Sequence[Document]) -> list[Annotation]:
        tagger = kept_loaded(Tagger.load, self.model)
        return on_all_cores(lambda document: _annotate(tagger, document), documents)


def _annotate(tagger: Tagger, document: Document) -> Annotation:
    text = Text.of(document)
    labels = {message.start for message in messages_in(document.record, document.text)}
    words: list[Word] = []
    verbs: list[Word] = []
    phrases: list[tuple[int, int, str]] = []
    for sentence, tagged in zip(text.sentences, tagger.tag(text.words), strict=True):
        own = list(_words(tagger, sentence, tagged))
        positions, extents = verbs_and_phrases(tagged, sentence.starts)
        verbs += [own[position] for position in positions]
        for first, last in extents:  # With its last word in the singular, so that one facet has both forms.
            modifiers = text.between(own[first].start, own[last].start + 1)[:-1] if first < last else ""
            phrases.append((own[first].start, own[last].end, composed(modifiers.lower() + own[last].lemma)))
        words += own
    phrases = [each for each in phrases if len(each[2]) > 1 and any(map(str.isalpha, each[2]))]
    phrases = [each for each in phrases if each[0] not in labels]
    # A longer phrase says more. Ties keep the order of the text.
    counts = Counter(phrase for _, _, phrase in phrases)
    key_phrases = sorted(counts, key=lambda phrase: -counts[phrase] * (1 + min(phrase.count(" "), 2)))[:_KEY_PHRASES]
    spans = [Span(word.start, word.end, "verb") for word in verbs]
    spans += [Span(start, end, "key phrase") for start, end, phrase in phrases if phrase in key_phrases]
    return Annotation(
        {
            "verbs": [verb for verb, _ in Counter(composed(word.lemma) for word in verbs).most_common()],
            "key_phrases": key_phrases,
        },
        sorted((span for span in spans if span.start >= 0), key=lambda span: span.start),
        words=[word for word in words if word.start >= 0],
    )


def _words(tagger: Tagger, sentence: Sentence, tagged: Tagged) -> Iterator[Word]:
    ends = [start + len(word) for start, word in zip(sentence.starts, sentence.words, strict=True)]
    lemmas = map(tagger.lemma, sentence.words, tagged.upos, tagged.xpos)
    chances = tagged.upos_probabilities, tagged.xpos_probabilities
    return map(Word, sentence.starts, ends, lemmas, tagged.upos, tagged.xpos, *chances)
