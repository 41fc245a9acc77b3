"""What a client may ask for. No request can hold SQL, a path or a model's name."""

from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from retr.errors import UsageError
from retr.indexers import records
from retr.limits import MAX_DIMENSIONS, MAX_ID_CHARACTERS
from retr.ranking.options import Mode

MAX_BODY_BYTES = 10 << 20
MAX_MATCHED_BYTES = 50 << 20
MAX_K = 1000
MAX_QUERIES = 100
MAX_HITS = 10_000  # Over all the queries or records of a request.
MAX_ITEMS = 1000
MAX_QUERY = 10_000
MAX_TEXT = 100_000

K = Annotated[int, Field(ge=1, le=MAX_K, description="How many results.")]
Query = Annotated[str, Field(min_length=1, max_length=MAX_QUERY)]
Text = Annotated[str, Field(max_length=MAX_TEXT)]
Name = Annotated[str, Field(min_length=1, max_length=200)]
Names = Annotated[list[Name], Field(max_length=50)]
Id = Annotated[str, Field(min_length=1, max_length=MAX_ID_CHARACTERS)] | Annotated[int, Field(strict=True)]
Ids = Annotated[list[Id], Field(max_length=MAX_ITEMS)]
Share = Annotated[float, Field(ge=0, le=1)]
Record = dict[str, Any]
# Half of a surrogate pair, as from a cut emoji, could not be sent back.
Item = Text | Annotated[Record, AfterValidator(lambda record: records.load_well_formed(records.dump(record)))]
Items = Annotated[list[Item], Field(min_length=1, max_length=MAX_ITEMS, description="Texts or records.")]
Filter = Annotated[
    dict[str, Any] | None,
    Field(
        description='Conditions on fields, such as {"topic": "garden", "year": {"$gte": 2020}}. A field takes a value, '
        "or $eq, $ne, $gt, $gte, $lt, $lte, $in, $nin and $contains. $and, $or and $not combine filters."
    ),
]


class Request(BaseModel):
    # A misspelt `filter` must not give unfiltered results.
    model_config = ConfigDict(extra="forbid")

    def options(self, *left_out: str) -> dict[str, Any]:
        """As the SDK's keywords."""
        return {"where" if name == "filter" else name: value for name, value in self if name not in left_out}


class Finding(Request):
    k: K = 10
    filter: Filter = None
    contains: Annotated[Query | None, Field(description="An exact phrase, in any letter case.")] = None
    speaker: Annotated[Name | None, Field(description="One side of a conversation: user, agent or a name.")] = None
    per_document: Annotated[int, Field(ge=1, le=MAX_K, description="How many passages a document may have.")] = 1
    context: Annotated[int, Field(ge=0, le=10, description="Widen each hit by this many passages a side.")] = 0
    explain: Annotated[bool, Field(description="Give each stage's score and time.")] = False


class Searching(Finding):
    mode: Mode = "hybrid"
    rerank: bool = True
    min_relevance: Share | None = None
    highlight: Annotated[bool, Field(description="Give the offsets of the words that match.")] = False


class Search(Searching):
    query: Query | None = None
    vector: Annotated[list[float] | None, Field(max_length=MAX_DIMENSIONS, description="The query's own.")] = None


class SearchBatch(Searching):
    queries: Annotated[list[Query], Field(min_length=1, max_length=MAX_QUERIES)]

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        # With min_relevance, every hit is re-ranked.
        require_few(self.k * len(self.queries), MAX_HITS if self.min_relevance is None else MAX_K)
        return self


class Similar(Finding):
    id: Id


class Match(Request):
    records: Items
    candidates: Annotated[Items | None, Field(description="Match against these, and not the index.")] = None
    k: K = 1
    all: bool = False
    one_to_one: bool = False
    min_probability: Share | None = None
    text: Annotated[Names, Field(description="The records' fields to compare.")] = []
    right_text: Annotated[Names, Field(description="The candidates' fields to compare.")] = []
    filter: Filter = None

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        require_few(self.k * len(self.records))
        if self.candidates and self.filter is not None:
            raise ValueError("a filter applies to the index, and not to candidates")
        return self


class Similarity(Request):
    first: Text
    second: Text
    min_probability: Share = 0.5


class SimilarityBatch(Request):
    pairs: Annotated[list[tuple[Text, Text]], Field(min_length=1, max_length=MAX_ITEMS)]
    min_probability: Share = 0.5


class Rerank(Request):
    query: Query
    texts: Annotated[list[Item], Field(max_length=MAX_ITEMS, description="Texts or records.")]
    k: K | None = None
    text: Annotated[Names, Field(description="The records' fields to read.")] = []


class Annotating(Request):
    stages: Annotated[Names, Field(description="By name. The default is the index's, or else coref and pos.")] = []
    language: Annotated[str | None, Field(pattern="^[a-z]{2,3}$")] = None


class Annotate(Annotating):
    text: Text


class AnnotateBatch(Annotating):
    texts: Annotated[list[Text], Field(min_length=1, max_length=MAX_QUERIES)]

    @model_validator(mode="after")
    def _within_limit(self) -> Self:
        if sum(map(len, self.texts)) > MAX_TEXT:
            raise ValueError(f"the texts may have {MAX_TEXT:,} characters in all")
        return self


class Selection(Request):
    ids: Ids | None = None
    filter: Filter = None


class Facets(Selection):
    fields: Annotated[Names, Field(description="The default is every field that could narrow the documents.")] = []
    limit: Annotated[int, Field(ge=1, le=MAX_K, description="How many values a field.")] = 10


class Page(Request):
    offset: Annotated[int, Field(ge=0, le=2**53)] = 0
    limit: K = 100


class Listing(Page, Selection):
    pass


class Upsert(Request):
    documents: Annotated[list[Record], Field(min_length=1, max_length=MAX_ITEMS)]


class Delete(Selection):
    dry_run: bool = False


def require_few(results: int, most: int = MAX_HITS) -> None:
    if results > most:
        raise UsageError(f"That would be {results:,} results, and the limit is {most:,}.")
