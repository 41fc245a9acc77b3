"""Parts of speech: universal tags, and a treebank's own, such as Penn's."""

from retr.tasks.pos.evaluation import Confusion, Evaluation, evaluate
from retr.tasks.pos.tagger import Tagged, Tagger
from retr.tasks.pos.training import BILSTM_SCHEDULE, TRANSFORMER_SCHEDULE, train

__all__ = [
    "BILSTM_SCHEDULE",
    "TRANSFORMER_SCHEDULE",
    "Confusion",
    "Evaluation",
    "Tagged",
    "Tagger",
    "evaluate",
    "train",
]
