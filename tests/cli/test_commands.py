import gzip
import os
import re
import subprocess

import pytest
import pytrec_eval

from retr.tasks.search.data import read_judgments
from support import EXAMPLES, ROOT, cli, command, json_lines, write_jsonl

CORPUS = EXAMPLES / "corpus.jsonl"


def on_a_terminal(*arguments):
    import pty

    ours, theirs = pty.openpty()
    environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | {"TERM": "xterm"}
    with (
        subprocess.Popen(command(*arguments), stdout=theirs, stderr=theirs, env=environment),
        os.fdopen(ours, "rb", 0) as file,
    ):
        os.close(theirs)
        shown = b""
        try:
            while chunk := file.read(4096):
                shown += chunk
        except OSError:  # Linux's way of saying that the other end has closed.
            pass
    return shown.decode()


def test_index_search_and_inspect_in_the_working_directory(tmp_path, words):
    def run(*arguments, **options):
        return cli(*arguments, cwd=tmp_path, **options)

    first = run("index", CORPUS, "--model", words)
    assert (first.stdout, "20 added" in first.stderr, "text from title + text" in first.stderr) == ("", True, True)
    assert "20 unchanged" in run("index", CORPUS).stderr
    hits = json_lines(run("search", "bleed the radiator", "-k", 2, "--json").stdout)
    assert [len(hits), hits[0]["id"]] == [2, "cold-radiator"]
    assert {"id", "score", "cosine", "relevance", "text", "start", "end", "metadata"} <= set(hits[0])
    records = json_lines(CORPUS.read_text())
    assert json_lines(run("export").stdout) == records
    assert json_lines(run("get", records[3]["id"]).stdout) == [records[3]]
    assert run("delete", "--where", "topic = 'home'", "--dry-run").stdout.count("\n") == 5
    assert "Deleted 1 document." in run("delete", "slugs").stderr
    assert json_lines(run("sql", "SELECT max(published) AS last FROM documents", "--json").stdout) == [
        {"last": "2025-04-07"}
    ]
    run("reindex", "--chunk-tokens", 32)
    [info] = json_lines(run("info", "--json").stdout)
    assert (info["documents"], info["fields"]["tags"], info["format_version"]) == (19, "list of text", 1)
    assert info["passages"] > 19
    assert [path.name for path in tmp_path.iterdir()] == [".retr"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_standard_input_and_set_fields(index, pack):
    cli("index", "-", "--index", index.path, "--set", "n=5", "--set", "zip=007", stdin=pack(CORPUS.read_bytes()))
    assert index.sql("SELECT DISTINCT n, zip FROM documents") == [{"n": 5, "zip": "007"}]


def test_a_trec_run_scores_as_eval_does(examples):
    options = "--queries", EXAMPLES / "queries.jsonl", "--index", examples.path, "-k", 100
    run = pytrec_eval.parse_run(cli("search", *options, "--trec").stdout.splitlines())
    theirs = pytrec_eval.RelevanceEvaluator(read_judgments(EXAMPLES / "qrels.tsv"), {"ndcg_cut.10"}).evaluate(run)
    [ours] = json_lines(cli("eval", "search", *options, "--qrels", EXAMPLES / "qrels.tsv", "--json").stdout)
    assert ours["ndcg@10"] == pytest.approx(sum(row["ndcg_cut_10"] for row in theirs.values()) / 6)
    assert {"recall@100", "mrr@10", "map"} <= set(ours)
    assert {hit["query_id"] for hit in json_lines(cli("search", *options, "--json").stdout)} == set(run)


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_a_terminal_gets_highlights_and_a_progress_bar(index, examples, tmp_path):
    shown = on_a_terminal("search", "pruning", "-k", 1, "--explain", "--index", examples.path)
    assert "\x1b[1;33mPrune\x1b[0m" in shown
    assert all(word in shown for word in ("dense", "keyword", "rerank", " ms"))
    assert "documents/s" in on_a_terminal("index", CORPUS, "--index", index.path)


@pytest.mark.skipif(os.name == "nt", reason="needs a pseudo-terminal")
def test_stored_text_cannot_act_on_the_terminal(index, tmp_path):
    trap = "[red]x[/red] :smile: \x1b]0;owned\x07 \x9b2J \u202e"
    index.add(write_jsonl(tmp_path / "a.jsonl", [{"id": trap, "title": trap, "text": f"river {trap}", trap: trap}]))
    for arguments in (
        ["search", "river"],
        ["info"],
        ["sql", "FROM documents"],
        ["export"],
        ["delete", "--where", "true", "--dry-run"],
    ):
        shown = on_a_terminal(*arguments, "--index", index.path)
        assert not any(active in shown for active in ("\x1b]", "\x07", "\x9b", "\u202e", "\x1b[31m", "😄"))
        assert "[red]" in shown


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["search", ""], 1, "The query is empty."),
        (["search", "x", "--where", "topik = 1"], 1, "Did you mean `topic`?"),
        (["search", "x", "--index", "nowhere"], 1, "There is no index in"),
        (["get", "nothing"], 1, "No document has the id 'nothing'."),
        (["index", "nothing.jsonl"], 1, "nothing.jsonl"),
        (["index", CORPUS, "--model", "./nothing"], 1, "neither a folder nor"),
        (["sql", "DROP VIEW documents"], 1, "read-only"),
        (["search"], 2, "or else --queries"),
        (["delete"], 2, "ids or a filter"),
        (["index", CORPUS, "--set", "x"], 2, "FIELD=VALUE"),
    ],
)
def test_a_problem_gets_one_line_and_its_status(examples, tmp_path, arguments, status, message):
    done = cli(*arguments, status=status, cwd=tmp_path, env=os.environ | {"RETR_INDEX": str(examples.path)})
    assert message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


@pytest.mark.parametrize("name", ["commands.md", "reference.md", "chart.svg"])
def test_what_is_generated_in_the_docs_is_current(name):
    generated = subprocess.check_output([command()[0], (ROOT / "docs" / name).with_suffix(".py")], text=True)
    assert generated == (ROOT / "docs" / name).read_text(), "run `make docs`"


def test_every_link_in_the_docs_leads_somewhere():
    for page in (ROOT / "README.md", *ROOT.glob("docs/**/*.md"), *ROOT.glob("tasks/*/*.md")):
        for file, anchor in re.findall(r"\]\((?!http)([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
            target = page.parent / file if file else page
            assert target.exists(), (page, file)
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M) if anchor else []
            assert not anchor or anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings], page
