"""Builds txtai's index of a corpus from corpus.py, with the vectors that it has already. Run with the peers' Python.

python txtai_index.py CORPUS FOLDER hybrid|dense
"""

import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from engines import MINILM
from stores import whole_texts
from txtai import Embeddings

if __name__ == "__main__":
    corpus, folder, mode = sys.argv[1:]
    vectors = iter(np.load(Path(corpus, "vectors.npy")))
    embeddings = Embeddings(path=MINILM, hybrid=mode == "hybrid", content=True)
    embeddings.model.encode = lambda texts, *_: np.array([next(vectors) for _ in texts])
    embeddings.index(whole_texts(pq.read_table(Path(corpus, "records.parquet"))))
    embeddings.save(folder)
