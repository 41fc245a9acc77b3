"""Ranking metrics for one query, as trec_eval computes them."""

import math
from collections.abc import Iterable, Mapping

import numpy as np


def score_query(scores: Mapping[str, float], grades: Mapping[str, int]) -> dict[str, float]:
    # trec_eval holds scores in single precision, and breaks ties by the larger id.
    ranked = sorted(scores, key=lambda document: (np.float32(scores[document]), document), reverse=True)
    relevant = sum(grade > 0 for grade in grades.values())
    ranks = [rank for rank, document in enumerate(ranked, 1) if grades.get(document, 0) > 0]
    ideal = _discounted(sorted(grades.values(), reverse=True)[:10])
    return {
        "ndcg@10": _discounted(grades.get(document, 0) for document in ranked[:10]) / (ideal or 1),
        "recall@100": sum(rank <= 100 for rank in ranks) / (relevant or 1),
        "mrr@10": 1 / ranks[0] if ranks and ranks[0] <= 10 else 0.0,
        "map": sum(found / rank for found, rank in enumerate(ranks, 1)) / (relevant or 1),
    }


def _discounted(grades: Iterable[int]) -> float:
    return sum(max(grade, 0) / math.log2(rank + 1) for rank, grade in enumerate(grades, 1))
