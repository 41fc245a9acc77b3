"""nDCG@10 of each stage of search, with default settings.

    python benchmarks/quality.py DATA --work DIR [--no-quantise]

DATA has a folder for each set in BEIR's layout. Indexes are kept in DIR, so a second run only searches.
"""

import argparse
from pathlib import Path
from statistics import fmean

import retr
from retr.tasks.search import evaluate
from retr.tasks.search.data import read_judgments, read_queries

# Each set with the step at which its queries are taken.
ENGLISH = {"scifact": 1, "cranfield": 1, "cacm": 1, "squad-dev": 20}
OTHERS = {"cmrc2018-dev": 20, "xquad-de": 4}
STAGES = {
    "keyword": {"mode": "keyword", "rerank": False},
    "dense": {"mode": "dense", "rerank": False},
    "hybrid": {"rerank": False},
    "default": {},
}


def measure(folder: Path, step: int, index: retr.Index) -> dict[str, float]:
    index.add(folder / "corpus.jsonl.gz")
    queries = dict(list(read_queries(folder / "queries.jsonl.gz").items())[::step])
    judgments = read_judgments(folder / "qrels" / "test.tsv")
    judgments = {name: judgments[name] for name in queries if name in judgments}
    return {
        stage: 100 * evaluate(index, queries, judgments, k=10, **options).metrics["ndcg@10"]
        for stage, options in STAGES.items()
    }


def print_row(name: str, scores: dict[str, float]) -> None:
    print(f"| {name} | " + " | ".join(f"{score:.1f}" for score in scores.values()) + " |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--quantise", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--english-only", action="store_true")
    arguments = parser.parse_args()

    print("| set | " + " | ".join(STAGES) + " |\n" + "|---" * (len(STAGES) + 1) + "|")
    for sets in [ENGLISH] if arguments.english_only else [ENGLISH, OTHERS]:
        rows = []
        for name, step in sets.items():
            path = arguments.work / f"{name}-{'int8' if arguments.quantise else 'float'}"
            rows.append(measure(arguments.data / name, step, retr.Index(path, quantise=arguments.quantise)))
            print_row(name, rows[-1])
        if sets is ENGLISH:
            print_row("mean", {stage: fmean(row[stage] for row in rows) for stage in STAGES})


if __name__ == "__main__":
    main()
