"""Scores a coreference model against labelled documents."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean

from retr.errors import InputError, UsageError
from retr.models.runtime import pool
from retr.progress import Progress, no_progress
from retr.tasks.coref.data import Cluster, Document, Question, overlap
from retr.tasks.coref.metrics import CONLL_METRICS, Score, score_clusters
from retr.tasks.coref.reading import read_documents
from retr.tasks.coref.resolver import Resolver
from retr.tasks.learning.files import File


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Score]
    """`muc`, `b3`, `ceafe` and `lea`; for GAP, which labels only pairs, `gap`."""
    documents: int
    singletons: bool
    """Whether the gold set labels them, and so whether the model was asked for them."""

    @property
    def f1(self) -> float:
        """The CoNLL mean, or GAP's F1."""
        return fmean(self.scores[name].f1 for name in (["gap"] if "gap" in self.scores else CONLL_METRICS))

    @property
    def metrics(self) -> dict[str, float]:
        if gap := self.scores.get("gap"):
            return {"f1": gap.f1, "precision": gap.precision, "recall": gap.recall}
        return {name: score.f1 for name, score in self.scores.items()} | {"conll_f1": self.f1}


def evaluate(
    file: File,
    *,
    model: str | os.PathLike[str] | None = None,
    predicted: File | None = None,
    encoding: str | None = None,
    progress: Progress = no_progress,
) -> Evaluation:
    """The model is given the words and sentences, and never the gold mentions.

    `predicted` is another system's output for the same documents, to score as it stands in place of a model's.
    """
    if predicted and model:
        raise UsageError("Give either a model or its predictions.")
    documents = read_documents(file, encoding, needs_words=not predicted)
    if predicted:
        given = read_documents(predicted, encoding, needs_words=False)
        if len(given) != len(documents):
            raise InputError(f"{predicted} has {len(given):,} documents, and {file} has {len(documents):,}.")
        by_name = {document.name: document for document in given}
        if by_name.keys() == {document.name for document in documents} and len(by_name) == len(given):
            given = [by_name[document.name] for document in documents]
        return compare(documents, (document.clusters for document in given))
    found = []
    for clusters in pool().map(Resolver.load(model).clusters, documents):
        found.append(clusters)
        progress("Resolving", len(found), len(documents))
    return compare(documents, found)


def compare(documents: Sequence[Document], predicted: Iterable[list[Cluster]]) -> Evaluation:
    pairs = list(zip(documents, predicted, strict=True))
    answers = [answer for gold, clusters in pairs if gold.question for answer in _answers(gold.question, clusters)]
    if answers:
        truths, guesses = (sum(column) for column in zip(*answers, strict=True))
        right = answers.count((True, True))
        scores = {"gap": Score(right / max(truths, 1), right / max(guesses, 1))}
    else:
        scores = score_clusters([(gold.clusters, clusters) for gold, clusters in pairs])
    return Evaluation(scores, len(documents), documents[0].singletons)


def _answers(question: Question, clusters: list[Cluster]) -> Iterable[tuple[bool, bool]]:
    """For each name, the truth and the model's answer.

    GAP marks bare names, and a mention is a whole phrase, so a name stands for the mention that overlaps it most.
    """
    mentions = [span for cluster in clusters for span in cluster]
    linked = next((cluster for cluster in clusters if question.pronoun in cluster), [])
    for name, truth in question.names:
        closest = max(mentions, key=lambda span: overlap(span, name), default=name)
        yield truth, closest in linked and overlap(closest, name) > 0
