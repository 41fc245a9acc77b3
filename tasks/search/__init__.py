"""Search quality, from judged queries."""

from retr.tasks.search.evaluation import Evaluation, evaluate

__all__ = ["Evaluation", "evaluate"]
