"""A list of results that converts to a data frame."""

from dataclasses import asdict, is_dataclass
from typing import Any, TypeVar

from retr.errors import RetrError

Result = TypeVar("Result")


class Results(list[Result]):
    def to_dicts(self) -> list[dict[str, Any]]:
        return [_as_dict(result) for result in self]

    def to_pandas(self) -> Any:
        try:
            import pandas
        except ImportError:
            raise RetrError("to_pandas needs pandas: pip install pandas") from None
        return pandas.DataFrame(self.to_dicts())


def _as_dict(result: Any) -> dict[str, Any]:
    return asdict(result) if is_dataclass(result) and not isinstance(result, type) else dict(result)
