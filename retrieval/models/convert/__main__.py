"""The conversion process. Its one argument is a JSON job; a failure's reason is its last line of output."""

import json
import sys
from pathlib import Path
from typing import Any

from retr.models.convert import writing
from retr.models.convert.adapted import Adapted
from retr.models.convert.checked import convert
from retr.models.convert.original import Original


def run(job: dict[str, Any]) -> None:
    source, folder = job["location"], Path(job["folder"])
    if job["kind"] == "writer":
        writing.convert(Path(source), folder, quantised=job["quantised"])
    elif job["kind"] == "words":
        convert(Adapted.load(Path(source)), folder, quantised=job["quantised"])
    else:
        convert(Original.load(job["kind"], job["name"], source, job["revision"]), folder, quantised=job["quantised"])


def main() -> None:
    try:
        run(json.loads(sys.argv[1]))
    except Exception as error:
        print("\n" + (" ".join(str(error).split())[:500] or type(error).__name__))
        raise


if __name__ == "__main__":
    main()
