"""The conversion process. Its one argument is a JSON job; a failure's reason is its last line of output."""

import json
import sys
from pathlib import Path

from retr.models.convert import writing
from retr.models.convert.adapted import Adapted
from retr.models.convert.checked import convert
from retr.models.convert.original import Original


def main() -> None:
    job = json.loads(sys.argv[1])
    try:
        if job["kind"] == "writer":
            writing.convert(Path(job["location"]), Path(job["folder"]), quantised=job["quantised"])
            return
        original: Original | Adapted
        if job["kind"] == "words":
            original = Adapted.load(Path(job["location"]))
        else:
            original = Original.load(job["kind"], job["name"], job["location"], job["revision"])
        convert(original, Path(job["folder"]), quantised=job["quantised"])
    except Exception as error:
        print("\n" + (" ".join(str(error).split())[:500] or type(error).__name__))
        raise


if __name__ == "__main__":
    main()
