import json
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXAMPLES = ROOT / "examples"

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
E5 = "intfloat/e5-small-v2"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"

MODES = ["hybrid", "dense", "keyword"]
VOCABULARY = """
    river stone bread garden window winter engine market doctor letter forest island kitchen mountain school
    silver paper horse music bridge candle desert farmer glass harbor jacket ladder mirror needle orange pencil
    queen rabbit saddle temple valley wagon yellow anchor basket castle dragon eagle feather guitar hammer
""".split()  # noqa: SIM905


def word_model(folder):
    import numpy as np
    from sentence_transformers import SentenceTransformer
    from sentence_transformers.sentence_transformer.modules import StaticEmbedding
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MINILM)
    weights = np.random.default_rng(0).standard_normal((len(tokenizer), 48), np.float32)
    SentenceTransformer(modules=[StaticEmbedding(tokenizer, weights)]).save(str(folder), create_model_card=False)


def sentence(random, length=None):
    return " ".join(random.choices(VOCABULARY, k=length or random.randint(4, 12))).capitalize() + "."


def write_jsonl(path, records):
    path.write_text("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records), "utf-8")
    return path


def ids(hits):
    return [hit.id for hit in hits]


def command(*arguments):
    return [sys.executable, "-m", "retr.cli", *map(str, arguments)]


def cli(*arguments, status=0, stdin=b"", **options):
    done = subprocess.run(command(*arguments), input=stdin, capture_output=True, **options)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr
    return done


def json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def misspelt(random, text):
    place = random.randrange(1, len(text) - 1)
    return text[:place] + text[place + 1 :]


def catalogue(random, size):
    """Products as one shop lists them, and as another does."""
    names = list({" ".join(random.sample(VOCABULARY, 4)) for _ in range(2 * size)})
    ours = [
        {"id": f"a{n}", "name": f"{name} XK-{100 + n}", "price": 10 + 7 * n}
        for n, name in enumerate(sorted(names)[:size])
    ]
    theirs = [
        {"id": f"b{n}", "title": f"XK{100 + n} {misspelt(random, row['name'][:-7]).upper()}", "price": row["price"] + 1}
        for n, row in enumerate(ours)
    ]
    return ours, theirs
