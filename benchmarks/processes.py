"""Times a whole process."""

import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

RETR = Path(sys.executable).with_name("retr")

_NO_TELEMETRY = {"ANONYMIZED_TELEMETRY": "False", "HF_HUB_DISABLE_TELEMETRY": "1", "DO_NOT_TRACK": "1"}


@dataclass(frozen=True)
class Timed:
    seconds: float
    peak_megabytes: float
    output: str


def timed(*command: object, offline: bool = True) -> Timed:
    """Offline, so that no engine spends its time asking the hub about a model that it has."""
    environment = os.environ | _NO_TELEMETRY | {"HF_HUB_OFFLINE": str(int(offline))}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.perf_counter()
        process = subprocess.Popen(list(map(str, command)), stdout=output, stderr=errors, env=environment)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        output.seek(0)
        errors.seek(0)
        if status:
            raise RuntimeError(f"{command} failed:\n{errors.read()[-2000:]}")
        return Timed(seconds, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3), output.read())
