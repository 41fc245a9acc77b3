"""Options that several commands share."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from retr.indexers.devices import asked_device

DEFAULT_INDEX = Path(".retr")
QUERIES_HELP = "Queries, each with an id and a text."
QRELS_HELP = "Judgments, in BEIR's or TREC's form."


class Mode(StrEnum):
    hybrid = "hybrid"
    dense = "dense"
    keyword = "keyword"


def _use_device(name: str | None) -> None:
    if name:
        os.environ["RETR_DEVICE"] = name  # So that it holds on every thread.
    asked_device()


Device = Annotated[
    str | None,
    Option(
        metavar="D", callback=_use_device, help="cpu or cuda. Default: a GPU, if there is one and the job repays it."
    ),
]
IndexPath = Annotated[Path, Option("--index", envvar="RETR_INDEX", metavar="DIR", help="The index's folder.")]
Json = Annotated[bool, Option("--json", help="Print JSON Lines.")]
Wait = Annotated[float, Option(min=0, metavar="SECONDS", help="How long to wait for another writer.")]
DryRun = Annotated[bool, Option("--dry-run", help="Show what would change, and change nothing.")]
Where = Annotated[str | None, Option(metavar="SQL", help="Only documents for which this DuckDB expression holds.")]

Hits = Annotated[int, Option("-k", min=1, metavar="N", help="How many hits for each query.")]
SearchMode = Annotated[Mode, Option(help="Find candidates by vector, by keyword, or both.")]
NoRerank = Annotated[bool, Option("--no-rerank", help="Leave out the cross-encoder, for speed.")]
Contains = Annotated[
    str | None, Option(metavar="PHRASE", help="Only documents with this exact phrase, in any letter case.")
]
Speaker = Annotated[
    str | None, Option(metavar="S", help="Only what one side of a conversation said: user, agent, or a name.")
]
MinRelevance = Annotated[
    float | None,
    Option(min=0, max=1, metavar="R", help="Drop hits less relevant than this; none may be left."),
]
PerDocument = Annotated[int, Option(min=1, metavar="N", help="Allow this many passages of one document.")]
Context = Annotated[int, Option(min=0, metavar="N", help="Widen each hit by this many passages on both sides.")]

Model = Annotated[
    str | None,
    Option(metavar="M", help="The encoder: a Hugging Face name or a folder. Default: by language."),
]
Reranker = Annotated[str | None, Option(metavar="M", help="The cross-encoder, or `none`. Default: by language.")]
Text = Annotated[list[str] | None, Option(metavar="FIELD", help="A field to search; repeat for several.")]
ChunkTokens = Annotated[
    int | None,
    Option(metavar="N", help="The most tokens in a passage. Default: the encoder's limit, up to 512."),
]
Language = Annotated[str | None, Option(metavar="CODE", help="The text's language, such as de. Default: detected.")]
Quantise = Annotated[
    bool | None,
    Option("--quantise/--no-quantise", help="Run the models in int8 (the default) or in float32."),
]
Encoding = Annotated[str | None, Option(metavar="E", help="The files' encoding, such as cp1250. Default: detected.")]
Format = Annotated[str | None, Option(metavar="F", help="The files' format, such as csv or lines. Default: by name.")]
PairModel = Annotated[
    str | None, Option(metavar="M", help="An encoder or a cross-encoder. Default: the encoder for the language.")
]
Id = Annotated[list[str] | None, Option(metavar="FIELD", help="The id field; several make one id.")]
Output = Annotated[
    Path | None, Option("-o", "--output", metavar="FILE", help="Write a .jsonl, .csv, .tsv, .xlsx or .parquet file.")
]
Enrich = Annotated[
    str | None,
    Option(metavar="STAGES", help="Annotate first: any of coref,pos,dialogue, or none. NAME=DIR uses your own model."),
]
