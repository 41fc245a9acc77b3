"""The annotate command."""

from collections import Counter
from typing import Annotated

import typer
from typer import Argument, Option

import retr
from retr.cli import options as shared
from retr.cli.output import count, notice, print_json
from retr.errors import InputError, UsageError

app = typer.Typer()


@app.command()
def annotate(
    sources: Annotated[
        list[str] | None, Argument(metavar="[FILE]...", help="Anything that `retr index` reads.")
    ] = None,
    say: Annotated[str | None, Option(metavar="TEXT", help="A text to annotate, in place of files.")] = None,
    enrich: Annotated[
        str, Option(metavar="STAGES", help="The stages to run. NAME=DIR uses a model of your own.")
    ] = "coref,pos",
    text: Annotated[list[str] | None, Option(metavar="FIELD", help="A field to annotate; repeat for several.")] = None,
    id: shared.Id = None,
    language: shared.Language = None,
    encoding: shared.Encoding = None,
    format: shared.Format = None,
    conllu: Annotated[bool, Option("--conllu", help="Print CoNLL-U, with clusters as CorefUD writes them.")] = False,
    as_json: shared.Json = False,
) -> None:
    """Show what enrichment stages find in a text: tags under their words, and clusters in colour.

    \b
      retr annotate --say "Ada Okafor led the bank. She resigned in May."
      retr annotate minutes.txt --enrich pos --conllu
      retr annotate docs.jsonl --enrich pos,coref=my-coref --json
    """
    if bool(sources) == (say is not None):
        raise UsageError("Give either files or --say TEXT.")
    if conllu and as_json:
        raise UsageError("Give either --conllu or --json.")
    from retr.cli.annotations import print_annotated, print_conllu

    if sources:
        results = retr.annotate_many(
            sources, enrich, id=id or (), text=text or (), language=language, format=format, encoding=encoding
        )
    else:
        results = iter([retr.annotate(say or "", enrich, language=language)])
    skipped: Counter[str] = Counter()
    total = 0
    for total, result in enumerate(results, 1):
        skipped.update(name for name, found in result.stages.items() if found is None)
        if as_json:
            print_json([result.to_dict()])
        elif conllu:
            print_conllu(result)
        else:
            print_annotated(result, heading=bool(sources), gap=total > 1)
    if not total:
        raise InputError(f"There are no records in {', '.join(sources or ())}.")
    for name, number in skipped.items():
        notice(f"The stage {name} skipped {count(number, 'document')} in a language or of a kind that it lacks.")
