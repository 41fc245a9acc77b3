"""A graph for any other architecture, exported whole by torch."""

from typing import Any

import torch

from retr.models.convert.adapted import Adapted
from retr.models.convert.graph import OUTPUT, Graph
from retr.models.convert.original import Original


class Whole(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, original: Original) -> None:
        super().__init__()
        self.parts = torch.nn.ModuleList(original.model)
        self.has_types = original.has_types
        self.result = "scores" if original.spec.kind == "reranker" else "sentence_embedding"

    def forward(self, ids: torch.Tensor, types: torch.Tensor, pooled: torch.Tensor, unpadded: Any = None) -> Any:
        features = {"input_ids": ids, "attention_mask": torch.ones_like(ids) if unpadded is None else unpadded}
        if self.has_types:
            features["token_type_ids"] = types
        for part in self.parts:
            if type(part).__name__ == "Pooling":
                features["attention_mask"] = pooled
            features = part(features)
        return features[self.result]


class _States(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, original: Adapted) -> None:
        super().__init__()
        self.model = original.model

    def forward(self, ids: torch.Tensor) -> Any:
        return self.model(ids, attention_mask=torch.ones_like(ids))[0]


def build(original: Original | Adapted) -> Graph:
    example = original.feeds(original.calibration)[0]
    names = list(example)
    program = torch.onnx.export(
        (_States(original) if isinstance(original, Adapted) else Whole(original)).eval(),
        tuple(torch.from_numpy(example[name].copy()) for name in names),
        input_names=names,
        output_names=[OUTPUT],
        dynamic_shapes=[{1: torch.export.Dim.DYNAMIC} for _ in names],
        opset_version=20,
        dynamo=True,
        verbose=False,
    )
    assert program is not None
    return Graph.from_proto(program.model_proto)
