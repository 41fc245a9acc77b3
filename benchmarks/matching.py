"""Quality of similarity, match and dedupe on public sets, with default settings.

    python benchmarks/matching.py DATA [--peers PYTHON]

The constants of matching were set on every third left row of these tables, so each F1 is also given on the others.
With the peers' Python, semhash runs beside dedupe.
"""

import argparse
import json
import subprocess
from pathlib import Path
from random import Random
from statistics import fmean

import retr
from retr.matching.pair_files import read_pairs
from retr.models import catalog
from retr.readers.options import ReadOptions
from retr.readers.sources import read_records
from retr.tasks.similarity import evaluate, evaluate_matches
from retr.tasks.similarity.data import SAME_FROM

SETS = {
    "abt-buy": ("Abt.csv", "Buy.csv", "abt_buy_perfectMapping.csv"),
    "amazon-google": ("Amazon.csv", "GoogleProducts.csv", "Amzon_GoogleProducts_perfectMapping.csv"),
    "dblp-scholar": ("DBLP1.csv", "Scholar.csv", "DBLP-Scholar_perfectMapping.csv"),
}
LABELS = 100
DRAWS = 5
PARTS = ["pairs", "match", "dedupe"]

Records = list[dict]
Links = list[tuple[str, str]]


def load(data: Path, name: str) -> tuple[Records, Records, Links]:
    left, right, gold = (data / name / file for file in SETS[name])
    tables = [[row.record for row in read_records(path, ReadOptions())] for path in (left, right)]
    return tables[0], tables[1], [(pair.first, pair.second) for pair in read_pairs(gold)]


def scored(matches: retr.Matches, gold: Links, lefts: set[str], *, accept_all: bool = False) -> dict[str, float]:
    rows = [(m.left_id, m.right_id, m.match or accept_all) for m in matches if m.left_id in lefts]
    return evaluate_matches(rows, [link for link in gold if link[0] in lefts])


def report(name: str, matches: retr.Matches, left: Records, gold: Links, **options: bool) -> None:
    whole = scored(matches, gold, {row["id"] for row in left}, **options)
    unseen = scored(matches, gold, {row["id"] for number, row in enumerate(left) if number % 3}, **options)
    expected = fmean(pair.probability for pair in matches if pair.match or (options and pair.right_id))
    figures = (whole["f1"], unseen["f1"], whole["top1"], whole["precision"], expected)
    print(f"| {name} | " + " | ".join(f"{100 * figure:.1f}" for figure in figures) + " |", flush=True)


def joins(data: Path) -> None:
    print("| run | F1 | F1 on the other rows | top-1 | precision | mean probability |\n" + "|---" * 6 + "|")
    left, right, gold = load(data, "abt-buy")
    report("abt-buy, one to one", retr.match(left, right, one_to_one=True), left, gold)
    report("abt-buy, best candidate", retr.match(left, right), left, gold)
    half = Random(0).sample(right, len(right) // 2)
    remaining = [link for link in gold if link[1] in {row["id"] for row in half}]
    report("half of Buy, one to one", retr.match(left, half, one_to_one=True), left, remaining)
    report("half of Buy, best candidate", best := retr.match(left, half), left, remaining)
    report("half of Buy, accepting every best", best, left, remaining, accept_all=True)

    left, right, gold = load(data, "amazon-google")
    report("amazon-google, one to one", plain := retr.match(left, right, one_to_one=True), left, gold)
    for seed in range(DRAWS):
        labels = Random(seed).sample(gold, LABELS)
        rest = {row["id"] for row in left} - {link[0] for link in labels}
        fitted = retr.match(left, right, one_to_one=True, labels=labels)
        before, after = (100 * scored(matches, gold, rest)["f1"] for matches in (plain, fitted))
        print(f"| with {LABELS} labels, draw {seed + 1}, on the rest | {after:.1f} (without: {before:.1f}) | | | | |")

    left, right, gold = load(data, "dblp-scholar")
    report("dblp-scholar, all", retr.match(left, right, all=True), left, gold)


def duplicates(data: Path, peers: str | None) -> None:
    left, right, gold = load(data, "abt-buy")
    names = [{"id": row["id"], "name": row["name"]} for row in left + right]
    print("dedupe, Abt and Buy's names:", evaluate_matches(retr.dedupe(names), gold))
    if peers:
        script = Path(__file__).with_name("semhash_groups.py")
        done = subprocess.run([peers, script], input=json.dumps(names), stdout=subprocess.PIPE, text=True, check=True)
        scores = {name: evaluate_matches(groups, gold)["f1"] for name, groups in json.loads(done.stdout).items()}
        print("semhash at its best threshold:", max(scores.items(), key=lambda item: item[1]))


def pairs(data: Path) -> None:
    """The default encoder beside the default re-ranker, as judges of sameness."""
    graded = data / "stsb-en" / "test.jsonl.gz"
    labelled = [(pair.first, pair.second, pair.label >= SAME_FROM * 5) for pair in read_pairs(graded)]
    for model in catalog.defaults(multilingual=False):
        print(f"stsb-en test, {model}:", evaluate(graded, model=model), evaluate(labelled, model=model), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("--peers")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    arguments = parser.parse_args()
    if "pairs" in arguments.parts:
        pairs(arguments.data)
    if "match" in arguments.parts:
        joins(arguments.data)
    if "dedupe" in arguments.parts:
        duplicates(arguments.data, arguments.peers)


if __name__ == "__main__":
    main()
