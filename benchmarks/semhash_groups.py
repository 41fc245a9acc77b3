"""Reads records as JSON, and prints semhash's groups for each encoder and threshold. Run by the peers' Python."""

import json
import sys

from semhash import SemHash
from sentence_transformers import SentenceTransformer

MODELS = ("ibm-granite/granite-embedding-small-english-r2", "sentence-transformers/all-MiniLM-L6-v2")


def main() -> None:
    records, runs = json.load(sys.stdin), {}
    for name in MODELS:
        index = SemHash.from_records(records, columns=["name"], model=SentenceTransformer(name).float())
        for hundredths in range(70, 100):
            result = index.self_deduplicate(hundredths / 100)
            keepers = {duplicate.record["id"]: duplicate.duplicate_of["id"] for duplicate in result.filtered}
            groups = [{"id": row["id"], "group_id": keepers.get(row["id"], row["id"])} for row in records]
            runs[f"{name} at {hundredths / 100}"] = groups
    json.dump(runs, sys.stdout)


if __name__ == "__main__":
    main()
