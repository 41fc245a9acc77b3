"""How many of the names that the coref stage adds for pronouns are right, on OntoGUM's raw text.

    python benchmarks/names.py DATA [--model DIR] [--split test] [--confidence 0.7 ...] [--without-genres bio ...]

A name is right if a mention in the pronoun's gold cluster contains it, and has its syntactic head, or a word in
apposition to that, inside it. Coverage is the share that get a right name, of the pronouns whose cluster has one.
"""

import argparse
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import retr
from retr.tasks.coref.reading import read_documents
from retr.tasks.coref.stage import MIN_CONFIDENCE, CorefStage
from retr.tasks.learning.conll import blocks_of
from retr.tasks.learning.files import read_lines
from retr.text.mending import mend

THIRD_PERSON = re.compile(r"(he|him|his|she|hers?|its?|they|them|theirs?)(self|selves)?", re.I)


@dataclass(frozen=True)
class Token:
    start: int
    end: int
    upos: str
    xpos: str
    head: int  # Counted through the document.
    relation: str


def sentences(path: Path) -> Iterator[tuple[str, list[list[str]]]]:
    for block in blocks_of(read_lines(path, None), str(path)):
        yield block.settings()["text"], [cells for _, cells in block.conllu_words() if "." not in cells[0]]


def raw_text(own: Iterator[tuple[str, list[list[str]]]]) -> tuple[str, list[Token]]:
    text, tokens = "", []
    for sentence, rows in own:
        before, cursor = len(tokens), 0
        for _, word, _, upos, xpos, _, head, relation, *_ in rows:
            start = max(sentence.find(word, cursor), cursor)
            cursor = start + len(word)
            tokens.append(Token(len(text) + start, len(text) + cursor, upos, xpos, before + int(head) - 1, relation))
        text += sentence + (" " if re.search(r"[.!?]\W*$", sentence) else "\n\n")
    return text, tokens


def heads(tokens: list[Token], first: int, last: int) -> list[Token]:
    inside = range(first, last + 1)
    roots = [n for n in inside if tokens[n].head not in inside or tokens[n].relation == "root"]
    return [
        tokens[n] for n in inside if n in roots or (tokens[n].head in roots and tokens[n].relation in ("appos", "flat"))
    ]


def is_named(name: str, text: str, tokens: list[Token], cluster: list[tuple[int, int]]) -> bool:
    for first, last in cluster:
        start = tokens[first].start
        for found in re.finditer(re.escape(name), mend(text[start : tokens[last].end])):
            if any(found.start() <= head.start - start < found.end() for head in heads(tokens, first, last)):
                return True
    return False


def measure(path: Path, stage: CorefStage, left_out: list[str]) -> None:
    rows = {"all pronouns": [], "third person": []}  # Whether it has a name, was given one, and the right one.
    remaining = sentences(path)
    for document in read_documents(path):
        text, tokens = raw_text(islice(remaining, len(document.sentences)))
        if document.name.split("_")[1] in left_out:
            continue
        [found] = stage.annotate([retr.Document(document.name, text)])
        added = {(each.start, each.end): each.words for each in found.additions}
        clusters = {span: cluster for cluster in document.clusters for span in cluster}
        for position, token in enumerate(tokens):
            if token.upos == "PRON":
                cluster, name = clusters.get((position, position), []), added.get((token.start, token.end))
                has_name = any(head.upos == "PROPN" for span in cluster for head in heads(tokens, *span))
                row = has_name, bool(name), bool(name) and is_named(name, text, tokens, cluster)
                rows["all pronouns"].append(row)
                rows["third person"] += [row] * bool(THIRD_PERSON.fullmatch(text[token.start : token.end]))
    for label, own in rows.items():
        nameable, given, right = map(sum, zip(*own, strict=True))
        covered = sum(has_name and is_right for has_name, _, is_right in own)
        precision = f"{right} of {given} right, {right / max(given, 1):.1%}"
        print(f"  {label}: {precision}; coverage {covered / nameable:.1%} of {nameable}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--split", default="test")
    parser.add_argument("--model")
    parser.add_argument("--confidence", type=float, nargs="+", default=[MIN_CONFIDENCE])
    parser.add_argument("--without-genres", nargs="+", default=[], help="such as those that the model learnt from")
    arguments = parser.parse_args()
    for confidence in arguments.confidence:
        print(f"confidence {confidence}")
        stage = CorefStage(arguments.model, min_confidence=confidence)
        measure(arguments.data / "ontogum" / f"{arguments.split}.conllu.gz", stage, arguments.without_genres)
