"""What the recipes share. All the public data that they learn from may be used commercially."""

import argparse
import gzip
import logging
import re
from collections.abc import Callable
from pathlib import Path

# The other genres of GUM are non-commercial, or state no licence.
GUM_GENRES = ("academic", "bio", "court", "interview", "news", "voyage")


def run(steps: dict[str, Callable[[Path, Path], None]], description: str) -> None:
    """Each step is named by the file that it leaves, and is passed over if that is there."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, required=True)
    arguments = parser.parse_args()
    logging.basicConfig(format="%(message)s")
    logging.getLogger("retr").setLevel(logging.INFO)
    arguments.work.mkdir(parents=True, exist_ok=True)
    for result, step in steps.items():
        if not (arguments.work / result).exists():
            step(arguments.data, arguments.work)


def treebank(data: Path, split: str) -> Path:
    return data / "ud-english-ewt" / f"en_ewt-ud-{split}.conllu.gz"


def open_genres(data: Path, split: str, work: Path) -> Path:
    text = gzip.decompress((data / "ontogum" / f"{split}.conllu.gz").read_bytes()).decode()
    documents = re.split(r"(?m)^(?=# newdoc id)", text)
    kept = [each for each in documents if each.startswith(tuple(f"# newdoc id = GUM_{g}_" for g in GUM_GENRES))]
    path = work / f"gum-{split}.conllu"
    path.write_text("".join(kept), "utf-8")
    return path
