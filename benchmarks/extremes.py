"""Time and peak memory on extreme input, and the state of an index after 1,000 single upserts.

    python benchmarks/extremes.py

It uses the tests' word-vector encoder, since a transformer's fixed cost a passage would hide everything else.
"""

import gzip
import json
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from statistics import median

from processes import RETR, timed

import retr

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support import ROOT, sentence

MAKE_MODEL = "import sys; sys.path.append(sys.argv[1]); import support; support.word_model(sys.argv[2])"
random = Random(0)


def prose(megabytes: int) -> Iterator[dict[str, object]]:
    yield {"text": " ".join(sentence(random) for _ in range(megabytes * 20_000))[: megabytes * 10**6]}


def unspaced(megabytes: int) -> Iterator[dict[str, object]]:
    yield {"text": "".join(random.choices("abcdefghijklmnopqrstuvwxyz0123456789", k=megabytes * 10**6))}


def chinese(megabytes: int) -> Iterator[dict[str, object]]:
    yield {"text": "".join(map(chr, random.choices(range(0x4E00, 0x5A00), k=megabytes * 10**6 // 3)))}


def wide(hundreds: int) -> Iterator[dict[str, object]]:
    for _ in range(1000):
        yield {"text": sentence(random)} | {f"f{number}": random.randrange(99) for number in range(100 * hundreds)}


def report_growth(work: Path, new_index: Callable[[], retr.Index]) -> None:
    print("| input | a tenth | whole |\n|---|---|---|")
    for name, make in [
        ("a 10 MB document", prose),
        ("10 MB with no spaces", unspaced),
        ("10 MB of Chinese with no punctuation", chinese),
        ("1,000 records of 1,000 fields", wide),
    ]:
        cells = []
        for size in (1, 10):
            with (work / "input.jsonl").open("w", encoding="utf-8") as file:
                file.writelines(json.dumps(record, ensure_ascii=False) + "\n" for record in make(size))
            run = timed(RETR, "index", work / "input.jsonl", "--index", new_index().path)
            cells.append(f"{run.seconds:.1f} s, {run.peak_megabytes:.0f} MB")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def report_refusals(work: Path, new_index: Callable[[], retr.Index]) -> None:
    (work / "bomb.jsonl.gz").write_bytes(gzip.compress(b"\n" * 10**7) * 1000)
    with (work / "line.jsonl").open("wb") as file:
        file.writelines(b"x" * 10**7 for _ in range(100))
    (work / "deep.jsonl").write_bytes(b'{"a":' * 10**6)
    print("\n| refused input | time and memory |\n|---|---|")
    for name, file in [
        ("10 GB, gzipped", "bomb.jsonl.gz"),
        ("a 1 GB line", "line.jsonl"),
        ("1,000,000 levels", "deep.jsonl"),
    ]:
        run = timed(RETR, "index", work / file, "--index", new_index().path, status=1)
        print(f"| {name} | {run.seconds:.1f} s, {run.peak_megabytes:.0f} MB |", flush=True)


def report_upserts(new_index: Callable[[], retr.Index]) -> None:
    index, fresh, began = new_index(), new_index(), time.perf_counter()
    index.add({"id": number, "text": sentence(random, 80)} for number in range(2000))
    for _ in range(1000):
        index.add({"id": random.randrange(3000), "text": sentence(random, 80)})
    print(f"\n1,000 single upserts: {time.perf_counter() - began:.0f} s")
    fresh.add(index.export())
    times: dict[retr.Index, list[float]] = {index: [], fresh: []}
    for _ in range(300):
        query = sentence(random, 3)
        for searched, taken in times.items():
            began = time.perf_counter()
            searched.search(query)
            taken.append(time.perf_counter() - began)
    sizes = [sum(path.stat().st_size for path in each.path.glob("retr-segments/*/*")) for each in times]
    slowdown = median(times[index]) / median(times[fresh])
    print(f"against a fresh build: disk {sizes[0] / sizes[1]:.2f}x, search {slowdown:.2f}x")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        timed(sys.executable, "-c", MAKE_MODEL, ROOT / "tests", work / "model", offline=False)

        def new_index() -> retr.Index:
            return retr.Index.create(tempfile.mkdtemp(dir=work), model=work / "model", reranker="none", language="en")

        report_growth(work, new_index)
        report_refusals(work, new_index)
        report_upserts(new_index)


if __name__ == "__main__":
    main()
