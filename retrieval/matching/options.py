"""What a comparison of tables is asked for."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

from retr.arguments import require_count, require_share
from retr.errors import UsageError
from retr.layout import Names, as_names
from retr.matching.judges import Judge, ModelName
from retr.matching.matcher import Matcher
from retr.progress import Progress, no_progress
from retr.readers.options import ReadOptions

if TYPE_CHECKING:
    from retr.readers.sources import Data


NO_MATCHER = "none"  # Not even the one that an index has stored.


@dataclass(frozen=True, kw_only=True)
class Options:
    text: Names = ()
    id: Names = ()
    min_probability: float | None = None
    precision: float | None = None
    labels: "Data | None" = None
    matcher: Matcher | str | os.PathLike[str] | None = None
    model: ModelName | Judge | None = None
    reranker: ModelName | None = None
    format: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    date_order: str | None = None
    keep_text: Names = ()
    progress: Progress = no_progress

    def __post_init__(self) -> None:
        require_share("min_probability", self.min_probability)
        require_share("precision", self.precision)
        if self.min_probability is not None and self.precision is not None:
            raise UsageError("Give either min_probability or precision.")
        if self.labels is not None and self.matcher is not None:
            raise UsageError("Give either labels, to fit a matcher, or a matcher that has been fitted.")

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(self.format, self.encoding, self.date_order, self.sheet, as_names(self.keep_text))

    def load_matcher(self) -> Matcher | None:
        if self.matcher is None or isinstance(self.matcher, Matcher):
            return self.matcher
        return None if os.fspath(self.matcher) == NO_MATCHER else Matcher.load(self.matcher)


@dataclass(frozen=True, kw_only=True)
class MatchOptions(Options):
    k: int = 1
    all: bool = False
    one_to_one: bool = False
    right_text: Names = ()
    right_id: Names = ()
    right_sheet: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        require_count("k", self.k, 1)
        if (self.k != 1) + self.all + self.one_to_one > 1:
            raise UsageError("Give only one of -k, --all and --one-to-one.")
