"""A document with its coreference labels."""

from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import accumulate, pairwise

Span = tuple[int, int]  # The first word and the last, counted through the document.
Cluster = list[Span]


@dataclass(frozen=True)
class Question:
    """All that GAP says of a text: whether one pronoun refers to each of some names."""

    pronoun: Span
    names: tuple[tuple[Span, bool], ...]

    @property
    def clusters(self) -> list[Cluster]:
        right = [span for span, is_right in self.names if is_right]
        return [[self.pronoun, *right], *([span] for span, is_right in self.names if not is_right)]


@dataclass(frozen=True)
class Document:
    name: str
    sentences: list[list[str]]
    clusters: list[Cluster] = field(default_factory=list)
    speakers: list[str] = field(default_factory=list)  # Of each sentence, where they are known.
    genre: str = ""
    singletons: bool = False  # Whether its set labels the things that are mentioned only once.
    question: Question | None = None  # In place of clusters.

    @property
    def words(self) -> list[str]:
        return [word for sentence in self.sentences for word in sentence]

    def __len__(self) -> int:
        return sum(map(len, self.sentences))

    def parts(self, most_words: int) -> Iterable["Document"]:
        """Cut at sentence ends into parts of about equal length."""
        starts = [0, *accumulate(map(len, self.sentences))]
        count = -(-len(self) // most_words)
        if count <= 1 or self.question:
            yield self
            return
        cuts = sorted({bisect_right(starts, len(self) * part // count) - 1 for part in range(count + 1)})
        for first, last in pairwise(cuts):
            low, high = starts[first], starts[last]
            inside = ([(s - low, e - low) for s, e in cluster if low <= s and e < high] for cluster in self.clusters)
            clusters, sentences = list(filter(None, inside)), self.sentences[first:last]
            yield Document(self.name, sentences, clusters, self.speakers[first:last], self.genre, self.singletons)


def overlap(one: Span, other: Span) -> float:
    """The share of their words that two spans have in common."""
    shared = min(one[1], other[1]) - max(one[0], other[0]) + 1
    return max(shared, 0) / (max(one[1], other[1]) - min(one[0], other[0]) + 1)
