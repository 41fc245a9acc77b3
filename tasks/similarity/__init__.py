"""Encoders and re-rankers that learn from pairs or from judged queries, and the scores of what they find."""

from retr.tasks.similarity.evaluation import evaluate
from retr.tasks.similarity.linkage import evaluate_matches
from retr.tasks.similarity.training import Trained, train

__all__ = ["Trained", "evaluate", "evaluate_matches", "train"]
