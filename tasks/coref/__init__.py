"""Coreference: which phrases of a document refer to the same thing."""

from retr.tasks.coref.evaluation import Evaluation, evaluate
from retr.tasks.coref.training import SCHEDULE, train

__all__ = ["SCHEDULE", "Evaluation", "evaluate", "train"]
