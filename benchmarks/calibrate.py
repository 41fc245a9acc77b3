"""Fits the calibrations that ship for the default encoders, on the train splits of stsb-en and korsts.

python benchmarks/calibrate.py DATA > retrieval/matching/calibrations.json
"""

import json
import sys
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from retr.matching.calibration import Calibration
from retr.matching.judges import Judge
from retr.matching.pair_files import read_pairs
from retr.matching.sameness import wording_signs
from retr.models import catalog
from retr.models.source import pin
from retr.progress import no_progress
from retr.tasks.similarity.data import SAME_FROM, labels_of

SETS = {catalog.ENGLISH_ENCODER: ["stsb-en"], catalog.MULTILINGUAL_ENCODER: ["stsb-en", "korsts"]}
TOP_GRADE = 5


def calibrate(model: str, files: list[Path]) -> Calibration:
    pairs = [pair for file in files for pair in read_pairs(file)]
    firsts, seconds = [pair.first for pair in pairs], [pair.second for pair in pairs]
    matches = (labels_of(pairs) >= SAME_FROM * TOP_GRADE).astype(float)
    scores, (differing, opposed) = (
        Judge(pin(model)).scores(firsts, seconds, no_progress),
        wording_signs(firsts, seconds),
    )
    rest = opposed == 0
    fitted = Calibration.fit("encoder", "sameness", scores[rest], matches[rest], differing[rest])
    print(f"{model}: {matches[~rest].sum():.0f} of {np.sum(~rest)} opposed pairs match.", file=sys.stderr)
    return replace(fitted, opposed=float((matches[~rest].sum() + 1) / (np.sum(~rest) + 2)))


def main() -> None:
    data = Path(sys.argv[1])
    fitted = {
        model: calibrate(model, [data / name / "train.jsonl.gz" for name in sets]) for model, sets in SETS.items()
    }
    rounded = {
        model: {name: round(value, 3) if isinstance(value, float) else value for name, value in asdict(one).items()}
        for model, one in fitted.items()
    }
    print(json.dumps(rounded, indent=1))


if __name__ == "__main__":
    main()
