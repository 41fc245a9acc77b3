"""Logistic regression on a few features."""

import numpy as np

from retr.matching.arrays import Floats
from retr.models.reranker import logistic


def fit_logistic(features: Floats, targets: Floats, prior: Floats, firmness: Floats | float) -> Floats:
    """The likeliest coefficients, given a normal prior with the inverse variance `firmness`."""

    def loss(coefficients: Floats) -> float:
        logits = features @ coefficients
        fit = np.sum(np.logaddexp(0, logits) - targets * logits)
        return float(fit + np.sum(firmness * (coefficients - prior) ** 2) / 2)

    found = prior.astype(float)
    for _ in range(100):
        predicted = logistic(features @ found)
        gradient = features.T @ (predicted - targets) + firmness * (found - prior)
        curvature = (features.T * (predicted * (1 - predicted))) @ features + np.eye(len(prior)) * firmness
        step, before = np.linalg.solve(curvature, gradient), loss(found)
        while loss(found - step) > before:  # Newton's step can overshoot far from the optimum.
            step = step / 2
        found = found - step
        if np.abs(step).max() < 1e-8:
            break
    return found
