"""MUC, B-cubed, CEAF-e and LEA, summed over documents as the reference scorer sums them."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import comb

import numpy as np

from retr.tasks.coref.data import Cluster

Ratio = tuple[float, float]
CONLL_METRICS = ("muc", "b3", "ceafe")


@dataclass(frozen=True)
class Score:
    recall: float
    precision: float

    @property
    def f1(self) -> float:
        total = self.recall + self.precision
        return 2 * self.recall * self.precision / total if total else 0.0


def score_clusters(pairs: Sequence[tuple[list[Cluster], list[Cluster]]]) -> dict[str, Score]:
    """Each pair is one document's gold clusters and its predicted ones."""

    def total(measure: Callable[[list[Cluster], list[Cluster]], Ratio], side: int) -> float:
        ratios = [measure(pair[side], pair[1 - side]) for pair in pairs]
        possible = sum(whole for _, whole in ratios)
        return sum(part for part, _ in ratios) / possible if possible else 0.0

    measures = {"muc": _muc, "b3": _b_cubed, "ceafe": _ceaf_e, "lea": _lea}
    return {name: Score(total(measure, 0), total(measure, 1)) for name, measure in measures.items()}


def _shared(clusters: list[Cluster], others: list[Cluster]) -> list[Counter[int]]:
    """For each cluster, how many of its mentions each of the others has."""
    owners = {span: number for number, other in enumerate(others) for span in other}
    return [Counter(owners[span] for span in cluster if span in owners) for cluster in clusters]


def _muc(clusters: list[Cluster], others: list[Cluster]) -> Ratio:
    found = sum(shared.total() - len(shared) for shared in _shared(clusters, others))
    return found, sum(len(cluster) - 1 for cluster in clusters)


def _b_cubed(clusters: list[Cluster], others: list[Cluster]) -> Ratio:
    overlaps = zip(clusters, _shared(clusters, others), strict=True)
    found = sum(count**2 / len(cluster) for cluster, shared in overlaps for count in shared.values())
    return found, sum(map(len, clusters))


def _ceaf_e(clusters: list[Cluster], others: list[Cluster]) -> Ratio:
    from scipy.optimize import linear_sum_assignment

    likeness = np.zeros((len(clusters), len(others)))
    for row, shared in enumerate(_shared(clusters, others)):
        for column, count in shared.items():
            likeness[row, column] = 2 * count / (len(clusters[row]) + len(others[column]))
    return float(likeness[linear_sum_assignment(likeness, maximize=True)].sum()), len(clusters)


def _lea(clusters: list[Cluster], others: list[Cluster]) -> Ratio:
    found = 0.0
    for cluster, shared in zip(clusters, _shared(clusters, others), strict=True):
        if len(cluster) == 1:  # Its one link is to itself, and is found if it is alone on the other side too.
            found += any(len(others[other]) == 1 for other in shared)
        else:
            found += len(cluster) * sum(comb(count, 2) for count in shared.values()) / comb(len(cluster), 2)
    return found, sum(map(len, clusters))
