"""Installs retr as a user would, and from a folder outside the checkout runs the README's commands and every stage.

    python .ci/check_install.py [--git] [--environment DIR] [--cache DIR]

By default it installs a wheel into a new environment, with empty caches. --git installs the last commit by its URL.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
STAGES = """
retr index examples/conversations.jsonl examples/corpus.jsonl --enrich coref,pos,dialogue --index enriched
retr search "a table for two" --where "len(verbs) > 0 AND dialogue.restaurant IS NOT NULL" --index enriched
"""


def install(python: Path, work: Path, *, by_git: bool) -> None:
    pip = [python, "-m", "pip", "--quiet", "--disable-pip-version-check"]
    source = f"git+{ROOT.as_uri()}"
    if not by_git:
        # From a copy, since setuptools would also pack whatever an earlier build left behind.
        listing = subprocess.check_output(["git", "ls-files", "-co", "--exclude-standard"], cwd=ROOT, text=True)
        for name in (name for name in listing.splitlines() if (ROOT / name).is_file()):
            (work / "source" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, work / "source" / name)
        subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", work, work / "source"], check=True)
        source = next(work.glob("*.whl")).as_uri()
    subprocess.run([*pip, "install", "--constraint", ROOT / "constraints.txt", source], check=True)


def run(command: str, **place) -> None:
    print(f"$ {command}", flush=True)
    if command.startswith("retr serve"):
        return search_over_http(**place)
    said = "I want a cheap restaurant.\n"
    done = subprocess.run(command, shell=True, input=said, stdout=subprocess.PIPE, text=True, check=True, **place)
    assert done.stdout or command.startswith("retr index"), "It printed nothing."
    return print(done.stdout[:300])


def search_over_http(**place) -> None:
    program = shutil.which("retr", path=place["env"]["PATH"])
    with subprocess.Popen([program, "serve", "--port", "0"], stderr=subprocess.PIPE, text=True, **place) as server:
        try:
            address = next(line for line in server.stderr if line.startswith("Serving")).split()[-1]
            fetch = urllib.request.build_opener(urllib.request.ProxyHandler({})).open
            asked = urllib.request.Request(
                f"{address}search", b'{"query": "frost"}', {"Content-Type": "application/json"}
            )
            assert json.load(fetch(asked))["hits"] and fetch(f"{address}page/main.js").read()
        finally:
            server.terminate()


def use(programs: Path, folder: Path, caches: dict[str, str]) -> None:
    shutil.copytree(ROOT / "examples", folder / "examples")
    for name in ("tasks", "cli", "server", "indexers", "retrieval"):
        (folder / f"{name}.py").write_text("raise SystemExit('retr imported a module of the user.')")
    variables = {name: value for name, value in os.environ.items() if not name.startswith(("RETR_", "PYTHON"))}
    place = {"cwd": folder, "env": variables | caches | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}}
    readme = (ROOT / "README.md").read_text("utf-8")
    for command in re.findall(
        r"^(?:echo .*\| )?retr [a-z]+\b.*", "".join(re.findall(r"```sh\n(.*?)```", readme, re.S)) + STAGES, re.M
    ):
        run(command.partition("  #")[0].strip(), **place)
    (folder / "example.py").write_text("".join(re.findall(r"```python\n(.*?)```", readme, re.S)))
    run("python example.py", **place)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--git", action="store_true")
    parser.add_argument("--environment", type=Path, help="where to make it, so that it can be used afterwards")
    parser.add_argument("--cache", type=Path, help="for converted models; the hub's cache is then the usual one")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        environment = (arguments.environment or work / "environment").absolute()
        subprocess.run([sys.executable, "-m", "venv", "--clear", environment], check=True)
        programs = environment / ("Scripts" if os.name == "nt" else "bin")
        install(programs / "python", work, by_git=arguments.git)
        caches = {"RETR_CACHE": str((arguments.cache or work / "models").absolute())}
        use(programs, work / "project", caches if arguments.cache else caches | {"HF_HOME": str(work / "hub")})


if __name__ == "__main__":
    main()
