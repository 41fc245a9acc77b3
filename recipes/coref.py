"""Retrains the shipped coreference model.

    python recipes/coref.py DATA --work DIR

The model is left in DIR/english. Run it again after a stop, and it goes on.
"""

from dataclasses import replace
from pathlib import Path

from sources import open_genres, run

from retr.tasks import coref

SCHEDULE = replace(coref.SCHEDULE, epochs=13, checks=1)  # A time limit wound the shipped run down in its 13th epoch.


def labelled(data: Path, split: str, work: Path) -> list[Path]:
    gap = {"train": "development", "dev": "validation"}[split]
    return [data / "litbank" / f"{split}.conll.gz", open_genres(data, split, work), data / "gap" / f"gap-{gap}.tsv.gz"]


def train(data: Path, work: Path) -> None:
    files, dev = labelled(data, "train", work), labelled(data, "dev", work)
    coref.train(files, work / "english", dev=dev, language="en", schedule=SCHEDULE)


if __name__ == "__main__":
    run({"english/config.json": train}, __doc__)
