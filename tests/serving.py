import os
import re
import subprocess
from contextlib import contextmanager

from support import command

KEY = "a-key-for-tests-only"


@contextmanager
def served(index, *options, **environment):
    """A real `retr serve` on a free loopback port: its address, and its process."""
    arguments = command("serve", "--index", index.path, "--port", 0, *options)
    with subprocess.Popen(arguments, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            address = next(found[0] for line in process.stderr if (found := re.search(r"http://\S+(?=/)", line)))
            yield address, process
        finally:
            process.terminate()
        assert "Traceback" not in process.stderr.read()
