"""All that a training run needs in order to go on after it has been stopped."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save_file

from retr.errors import ModelError
from retr.indexers.files import replacing

Tensors = dict[str, Any]


@dataclass
class Position:
    run: str  # A digest of the data and the settings.
    epoch: int = 0
    batch: int = 0
    seconds: float = 0.0
    checked: float = 0.0  # The share of the run that was done when dev was last scored.
    best_score: float | None = None


def write(path: Path, position: Position, weights: Tensors, best: Tensors, optimiser: Any) -> None:
    tensors = {f"weights/{name}": value for name, value in weights.items()}
    tensors |= {f"best/{name}": value for name, value in best.items()}
    for number, moments in optimiser.state_dict()["state"].items():
        tensors |= {f"{number}/{name}": value for name, value in moments.items()}
    with replacing(path) as draft:
        copies = {name: value.detach().to("cpu", copy=True).contiguous() for name, value in tensors.items()}
        save_file(copies, draft, {"position": json.dumps(asdict(position))})


def read(path: Path, run: str, weights: Tensors, optimiser: Any) -> tuple[Position, Tensors]:
    """Puts the weights and the optimiser back as they were. Returns the position, and the best weights so far."""
    try:
        with safe_open(path, "pt") as file:
            position = Position(**json.loads(file.metadata()["position"]))
    except (SafetensorError, TypeError, KeyError, ValueError) as error:
        raise ModelError(f"The checkpoint {path} is damaged. Delete it to train from the start.") from error
    if position.run != run:
        raise ModelError(
            f"{path.parent} holds an unfinished run with other data or settings. Repeat that run's command to finish "
            f"it, or delete {path} to train from the start."
        )
    groups: dict[str, Tensors] = {}
    for key, value in load_file(path).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = value.clone()  # Or the file would stay mapped, and Windows not replace it.
    for name, value in groups.pop("weights").items():
        weights[name].data.copy_(value)
    best = groups.pop("best", {})
    optimiser.load_state_dict(optimiser.state_dict() | {"state": {int(n): state for n, state in groups.items()}})
    return position, best
