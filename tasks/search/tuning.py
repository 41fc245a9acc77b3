"""Chooses the mix, and the re-ranker's weight and depth, by cross-validation."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

import numpy as np
from numpy.typing import NDArray

from retr.errors import InputError
from retr.index import Index
from retr.indexers.tables import Mask
from retr.models.reranker import Reranker
from retr.progress import Progress, no_progress
from retr.ranking.options import SearchOptions, searchable
from retr.ranking.searching import Searcher, Stopwatch
from retr.settings import Tuning, settings_of
from retr.tasks.search.evaluation import best_scores, judged_queries
from retr.tasks.search.metrics import score_query

FEWEST_QUERIES = 10

_DENSE_WEIGHTS = (0.0, 0.2, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0)
_RERANK_WEIGHTS = (0.15, 0.3, 0.5, 0.7, 1.0)
_DEPTHS = (10, 20, 40)
_FOLDS = 5
_RESAMPLES = 2000
_SURE_ENOUGH = 0.8  # The share of them in which a gain must hold.
_TIMED_QUERIES = 15

Scores = NDArray[np.float64]


@dataclass(frozen=True)
class Stage:
    name: str
    ndcg: float
    """On queries that had no part in choosing the setting."""
    milliseconds: float
    over: str | None = None
    gain: float = 0.0
    interval: tuple[float, float] = (0.0, 0.0)
    """Holds the gain with 95% confidence, by a paired bootstrap."""


@dataclass(frozen=True)
class Tuned:
    stages: list[Stage]
    best: Tuning
    is_better: bool
    stored: bool


def tune(
    index: Index,
    queries: Mapping[str, str],
    judgments: Mapping[str, Mapping[str, int]],
    *,
    store: bool = True,
    progress: Progress = no_progress,
) -> Tuned:
    """The best setting is stored only if choosing so beats the default on held-out queries."""
    judged = judged_queries(index, queries, judgments)
    if len(judged) < FEWEST_QUERIES:
        raise InputError(f"Tuning needs at least {FEWEST_QUERIES} judged queries, and there are {len(judged)}.")
    trials = _Trials(index, list(map(searchable, judged.values())), [judgments[name] for name in judged], progress)
    folds = np.random.default_rng(0).permutation(len(judged)) % _FOLDS
    mixed, tuned = np.empty(len(judged)), np.empty(len(judged))
    for fold in range(_FOLDS):
        chosen = trials.choose(folds != fold)
        mixed[folds == fold] = trials.ndcg(replace(chosen, rerank_weight=0))[folds == fold]
        tuned[folds == fold] = trials.ndcg(chosen)[folds == fold]
    best = trials.choose(folds >= 0)

    keyword, dense = Tuning(0, 0), Tuning(1, 0)
    runs = {
        "keyword": (trials.ndcg(keyword), keyword, None),
        "dense": (trials.ndcg(dense), dense, "keyword"),
        "mixed": (mixed, replace(best, rerank_weight=0), "dense"),
        **({"re-ranked": (tuned, best, "mixed")} if trials.can_rerank else {}),
        "default": (trials.ndcg(Tuning()), Tuning(), None),
        "tuned": (tuned, best, "default"),
    }
    times = {setting: trials.milliseconds(setting) for setting in {setting for _, setting, _ in runs.values()}}
    stages = [
        Stage(name, float(scores.mean()), times[setting], over, *(_gain(scores - runs[over][0]) if over else ()))
        for name, (scores, setting, over) in runs.items()
    ]
    is_better = bool(np.mean(_resampled(tuned - runs["default"][0]) > 0) >= _SURE_ENOUGH) and best != Tuning()
    if store and is_better:
        index.store_tuning(best)
    return Tuned(stages, best, is_better, store and is_better)


def _gain(differences: Scores) -> tuple[float, tuple[float, float]]:
    low, high = np.percentile(_resampled(differences), [2.5, 97.5]).tolist()
    return float(differences.mean()), (low, high)


def _resampled(differences: Scores) -> Scores:
    random = np.random.default_rng(0)
    return np.array([random.choice(differences, len(differences)).mean() for _ in range(_RESAMPLES)])


@dataclass(frozen=True)
class _Remembering(Reranker):
    """Settings differ in how they weigh a passage's logit, and not in the logit."""

    known: dict[tuple[str, int], float] = field(default_factory=dict)

    def score(self, query: str, passages: Sequence[str]) -> Scores:
        new = [passage for passage in passages if (query, hash(passage)) not in self.known]
        self.known.update(zip(((query, hash(passage)) for passage in new), super().score(query, new), strict=True))
        return np.array([self.known[query, hash(passage)] for passage in passages])


class _Trials:
    def __init__(self, index: Index, queries: list[str], grades: list[Mapping[str, int]], progress: Progress) -> None:
        self._snapshot, self._queries, self._grades, self._progress = index.snapshot(), queries, grades, progress
        self.can_rerank = settings_of(self._snapshot).reranker is not None
        default = self._searcher(Tuning())
        self._vectors = default.encode(queries, Stopwatch())
        self._reranker = _Remembering(default.reranker.model) if default.reranker else None
        self._ndcg: dict[Tuning, Scores] = {}

    def choose(self, among: Mask) -> Tuning:
        """The mix first, since each mix gives the re-ranker other passages. A tie goes to the default."""

        def best(settings: list[Tuning]) -> Tuning:
            return max(settings, key=lambda setting: round(float(self.ndcg(setting)[among].mean()), 9))

        default = Tuning()
        weight = best([Tuning(weight, 0) for weight in (default.dense_weight, *_DENSE_WEIGHTS)]).dense_weight
        others = [Tuning(weight, 0), *(Tuning(weight, share, depth) for depth in _DEPTHS for share in _RERANK_WEIGHTS)]
        return best([Tuning(weight), *(others if self.can_rerank else ())])

    def ndcg(self, setting: Tuning) -> Scores:
        if setting not in self._ndcg:
            searcher, scores = self._searcher(setting), []
            searcher.reranker = self._reranker if searcher.reranker else None
            for query, vector, grades in zip(self._queries, self._vectors, self._grades, strict=True):
                scores.append(score_query(best_scores(searcher.run(query, vector, Stopwatch())), grades)["ndcg@10"])
                self._progress(f"Trying setting {len(self._ndcg) + 1}", len(scores), len(self._queries))
            self._ndcg[setting] = np.array(scores)
        return self._ndcg[setting]

    def milliseconds(self, setting: Tuning) -> float:
        searcher, times = self._searcher(setting), []
        for query in self._queries[:: 1 + len(self._queries) // _TIMED_QUERIES]:
            began = time.perf_counter()
            searcher.run(query, searcher.encode([query], Stopwatch())[0], Stopwatch())
            times.append(1000 * (time.perf_counter() - began))
        return median(times)

    def _searcher(self, setting: Tuning) -> Searcher:
        is_one_list = not setting.rerank_weight and setting.dense_weight in (0, 1)
        options = SearchOptions(mode=("dense" if setting.dense_weight else "keyword") if is_one_list else "hybrid")
        return Searcher(self._snapshot, options, Stopwatch(), tuning=setting)
