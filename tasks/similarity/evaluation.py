"""Scores a model on labelled pairs, on the runtime that users get."""

import logging

import numpy as np

from retr.errors import InputError
from retr.indexers.tables import Mask
from retr.matching.arrays import Floats
from retr.matching.calibration import Calibration
from retr.matching.judges import ModelName
from retr.matching.pair_files import read_pairs
from retr.matching.sameness import judge_pairs
from retr.progress import Progress, no_progress
from retr.readers.sources import Data
from retr.tasks.similarity.data import is_graded, labels_of
from retr.tasks.similarity.metrics import average_precision, calibration_error, correlations, verdict_metrics

_FOLDS = 5

log = logging.getLogger(__name__)


def evaluate(
    pairs: Data, *, model: ModelName | None = None, encoding: str | None = None, progress: Progress = no_progress
) -> dict[str, float]:
    """Accuracy, F1 and the expected calibration error for 0/1 labels; correlations for graded ones."""
    given = read_pairs(pairs, encoding)
    if given[0].label is None:
        raise InputError("The pairs have no labels. Add a column called label.")
    labels, results = labels_of(given), judge_pairs(given, model, 0.5, progress)
    scores, size = np.array([result.score for result in results]), {"pairs": len(given)}
    if is_graded(labels):
        return correlations(scores, labels) | size
    truth = labels == 1
    ranking = {"average_precision": average_precision(scores, truth)}
    if results[0].probability is None:
        log.warning("Each fifth of the pairs is judged by a threshold that is fitted on the other four.")
        return verdict_metrics(_cross_validated(scores, truth), truth) | ranking | size
    error = calibration_error(np.array([result.probability for result in results]), truth)
    return verdict_metrics(np.array([result.match for result in results]), truth) | ranking | {"ece": error} | size


def _cross_validated(scores: Floats, truth: Mask) -> Mask:
    folds, said = np.arange(len(scores)) % _FOLDS, np.zeros(len(scores), bool)
    for fold in range(_FOLDS if len(scores) > 1 else 0):
        fitted = Calibration.fit("encoder", "sameness", scores[folds != fold], truth[folds != fold].astype(float))
        said[folds == fold] = fitted.probabilities(scores[folds == fold]) >= 0.5
    return said
