"""The batches, the loss and the dev score for each kind of data."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np
import torch
from sentence_transformers.sentence_transformer.losses import CoSENTLoss
from torch.nn import functional

from retr.indexers.neighbours import neighbours
from retr.matching.arrays import Floats
from retr.matching.calibration import Calibration
from retr.tasks.learning.batches import by_length
from retr.tasks.search.metrics import score_query
from retr.tasks.similarity.data import SAME_FROM, Example, JudgedQueries, LabelledPairs
from retr.tasks.similarity.metrics import average_precision, correlations, verdict_metrics
from retr.tasks.similarity.students import Student

_MINED = 30
_SKIPPED = 2  # The nearest are often relevant and merely unjudged.
_DEV_NEGATIVES = 15
_NEGATIVES = {"encoder": 1, "reranker": 3}
_SCALE = 20.0


class SimilarityCourse:
    """Both kinds of data are checked on pairs: `dev`, whose first metric chooses the checkpoint."""

    def __init__(self, student: Student, identity: object, dev: Sequence[Example], batch_size: int) -> None:
        self.network, self._student, self._identity, self._batch_size = student.network, student, identity, batch_size
        self._firsts, self._seconds = [example[0] for example in dev], [example[1] for example in dev]
        self._labels = np.array([example[2] for example in dev])

    def identity(self) -> object:
        return self._identity

    def dev_score(self) -> float:
        return next(iter(self.assess()[0].values()))

    def assess(self) -> tuple[dict[str, float], Calibration]:
        student = self._student
        scores = student.scores(self._firsts, self._seconds)
        calibration = Calibration.fit(student.kind, student.meaning, scores, (self._labels >= SAME_FROM).astype(float))
        return self._metrics(scores, calibration), calibration

    def batches(self, random: Random) -> Sequence[list[int]]:
        raise NotImplementedError

    def loss(self, batch: list[int], random: Random) -> Any:
        raise NotImplementedError

    def _metrics(self, scores: Floats, calibration: Calibration) -> dict[str, float]:
        raise NotImplementedError

    def _cross_encoder_loss(self, pairs: list[tuple[str, str]], labels: list[float], random: Random) -> Any:
        if self._student.meaning == "sameness":
            pairs = [pair if random.random() < 0.5 else (pair[1], pair[0]) for pair in pairs]
        return functional.binary_cross_entropy_with_logits(self._student.logits(pairs), self._tensor(labels))

    def _tensor(self, values: Any) -> Any:
        return torch.tensor(values, device=self._student.device)


class PairCourse(SimilarityCourse):
    def __init__(self, student: Student, identity: object, data: LabelledPairs, batch_size: int, margin: float) -> None:
        super().__init__(student, identity, data.dev, batch_size)
        self._train = data.train
        self._lengths = [len(first) + len(second) for first, second, _ in data.train]
        self._is_graded, self._margin = data.is_graded, margin

    def batches(self, random: Random) -> Sequence[list[int]]:
        return by_length(self._lengths, self._batch_size * sum(self._lengths) // len(self._lengths), random)

    def loss(self, batch: list[int], random: Random) -> Any:
        student, (firsts, seconds, labels) = self._student, _columns(self._train, batch)
        if student.kind == "reranker":
            return self._cross_encoder_loss(list(zip(firsts, seconds, strict=True)), labels, random)
        vectors = [student.embed(firsts, 0), student.embed(seconds, 1)]
        if self._is_graded:
            return CoSENTLoss(student.model).compute_loss_from_embeddings(vectors, self._tensor(labels))
        return functional.cosine_embedding_loss(
            vectors[0], vectors[1], 2 * self._tensor(labels) - 1, margin=self._margin
        )

    def _metrics(self, scores: Floats, calibration: Calibration) -> dict[str, float]:
        if self._is_graded:
            return correlations(scores, self._labels)
        truth = self._labels == 1
        verdicts = verdict_metrics(calibration.probabilities(scores) >= 0.5, truth)
        return {"average_precision": average_precision(scores, truth)} | verdicts


class SearchCourse(SimilarityCourse):
    def __init__(
        self, student: Student, identity: object, data: JudgedQueries, batch_size: int, miner: Student
    ) -> None:
        queries, self._documents = data.train + data.dev, data.documents
        negatives = _mine(miner, data)
        dev = [
            (text, self._documents[document], float(document in relevant))
            for (text, relevant), mined in zip(data.dev, negatives[len(data.train) :], strict=True)
            for document in (*mined[:_DEV_NEGATIVES], *relevant)
        ]
        super().__init__(student, identity, dev, batch_size)
        self._relevant = [set(relevant) for _, relevant in queries]
        self._negatives = [mined[_SKIPPED:] or mined for mined in negatives]
        self._train = [(n, text, document) for n, (text, relevant) in enumerate(data.train) for document in relevant]

    def batches(self, random: Random) -> Sequence[list[int]]:
        order = random.sample(range(len(self._train)), len(self._train))
        size = (
            self._batch_size
            if self._student.kind == "encoder"
            else -(-self._batch_size // (1 + _NEGATIVES["reranker"]))
        )
        return [order[start : start + size] for start in range(0, len(order), size)]

    def loss(self, batch: list[int], random: Random) -> Any:
        student, (queries, texts, positives) = self._student, _columns(self._train, batch)
        mined = [self._negatives[query] for query in queries]
        hard = [random.sample(some, min(_NEGATIVES[student.kind], len(some))) for some in mined]
        if student.kind == "reranker":
            lists = zip(texts, positives, hard, strict=True)
            rows = [
                (text, document, float(document == first)) for text, first, rest in lists for document in (first, *rest)
            ]
            pairs = [(text, self._documents[document]) for text, document, _ in rows]
            return self._cross_encoder_loss(pairs, [label for *_, label in rows], random)
        documents = list(dict.fromkeys(positives + [document for some in hard for document in some]))
        logits = (
            _SCALE * student.embed(texts, 0) @ student.embed([self._documents[number] for number in documents], 1).T
        )
        # Another relevant document in the batch is no negative.
        is_other_relevant = [
            [document != positive and document in self._relevant[query] for document in documents]
            for query, positive in zip(queries, positives, strict=True)
        ]
        logits = logits.masked_fill(self._tensor(is_other_relevant), -torch.inf)
        return functional.cross_entropy(logits, self._tensor([documents.index(positive) for positive in positives]))

    def _metrics(self, scores: Floats, calibration: Calibration) -> dict[str, float]:
        lists: dict[str, list[int]] = {}
        for number, query in enumerate(self._firsts):
            lists.setdefault(query, []).append(number)
        rows = [
            score_query({str(n): scores[n] for n in numbers}, {str(n): int(self._labels[n]) for n in numbers})
            for numbers in lists.values()
        ]
        return {name: float(np.mean([row[name] for row in rows])) for name in ("ndcg@10", "mrr@10")}


def _columns(examples: Sequence[Sequence[Any]], batch: list[int]) -> list[list[Any]]:
    return list(map(list, zip(*(examples[number] for number in batch), strict=True)))


def _mine(miner: Student, data: JudgedQueries) -> list[list[int]]:
    """For each query, the nearest documents that are not known to be relevant."""
    queries = data.train + data.dev
    vectors = miner.vectors([text for text, _ in queries], 0), miner.vectors(data.documents, 1)
    owners, found = neighbours(*vectors, _MINED + min(max(len(relevant) for _, relevant in queries), _MINED))
    lists = np.split(found, np.searchsorted(owners, np.arange(1, len(queries))))
    cosines = [vectors[1][some] @ vector for vector, some in zip(vectors[0], lists, strict=True)]
    return [
        [n for n in some[np.argsort(-near)].tolist() if n not in relevant and data.documents[n] != text][:_MINED]
        for (text, relevant), some, near in zip(queries, lists, cosines, strict=True)
    ]
