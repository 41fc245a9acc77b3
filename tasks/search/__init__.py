"""Search quality, from judged queries."""

from retr.tasks.search.evaluation import Evaluation, evaluate
from retr.tasks.search.tuning import Tuned, tune

__all__ = ["Evaluation", "Tuned", "evaluate", "tune"]
