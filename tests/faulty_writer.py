"""Runs `retr index` in small commits, with a fault at the nth step that changes the disk."""

import errno
import os
import resource
import signal
import sys

from retr.cli.main import run
from retr.ingest import building


def main(index, corpus, log, cache, fault, number):
    steps = 0

    def step(*, needs_space):
        nonlocal steps
        if fault == "full" and not needs_space:
            return
        steps += 1
        if steps == number and fault in ("kill", "interrupt"):
            signal.raise_signal(signal.SIGKILL if fault == "kill" else signal.SIGINT)
        if steps >= number and fault == "full":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def audit(event, arguments):
        creates = event in ("os.mkdir", "os.rename") or (event == "open" and arguments[2] & os.O_CREAT)
        if event in ("os.remove", "os.rmdir"):
            step(needs_space=False)
        elif creates and str(arguments[0]).startswith(f"{index}/retr-") and not str(arguments[0]).endswith(".lock"):
            step(needs_space=True)

    def fsync(descriptor, real=os.fsync):
        step(needs_space=True)
        real(descriptor)

    os.environ["RETR_CACHE"] = cache
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    building.COMMIT_PASSAGES = 20
    signal.signal(signal.SIGINT, signal.default_int_handler)
    if fault == "size":  # No file may grow beyond this, whichever library writes it.
        resource.setrlimit(resource.RLIMIT_FSIZE, (number, number))
    os.fsync = fsync
    sys.addaudithook(audit)
    sys.argv = ["retr", "index", corpus, "--index", index, "--sync"]
    run()
