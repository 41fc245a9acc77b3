"""Times a whole process."""

import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

RETR = Path(sys.executable).with_name("retr")

QUIET = {
    "ANONYMIZED_TELEMETRY": "False",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "DO_NOT_TRACK": "1",
    "ORT_DISABLE_TELEMETRY": "1",
    "RAY_USAGE_STATS_ENABLED": "0",
}
# A child inherits its parent's peak memory, so a small process starts the one that is measured.
_LAUNCHER = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:])
print("", status, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=sys.stderr)
"""


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_megabytes: float
    output: str


def timed(*command: object, offline: bool = True, status: int = 0, typed: str = "") -> Timed:
    """Offline, so that no engine spends its time asking the hub about a model that it has."""
    environment = os.environ | QUIET | {"HF_HUB_OFFLINE": str(int(offline))}
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launcher, input=typed, capture_output=True, text=True, env=environment)
    ending, seconds, peak = done.stderr.split()[-3:]
    if int(ending) != status:
        raise RuntimeError(f"{command} failed:\n{done.stderr[-2000:]}")
    return Timed(float(seconds), int(peak) / (1e6 if sys.platform == "darwin" else 1e3), done.stdout)
