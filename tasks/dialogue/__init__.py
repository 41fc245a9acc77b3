"""Task-oriented dialogue: one language model tracks what a user wants, queries a table, and replies."""

from retr.tasks.dialogue.booking import Booking
from retr.tasks.dialogue.chatting import Chat, Reply
from retr.tasks.dialogue.evaluation import Evaluation, evaluate
from retr.tasks.dialogue.training import SCHEDULE, train

__all__ = ["SCHEDULE", "Booking", "Chat", "Evaluation", "Reply", "evaluate", "train"]
