"""The texts on which a converted model is calibrated and checked."""

import tomllib
from importlib.resources import files

Probe = tuple[str, str]  # A query and a passage.


def read_probes() -> list[Probe]:
    rows = tomllib.loads(files(__package__).joinpath("probes.toml").read_text("utf-8"))["probes"]
    return [(query, passage) for query, passage in rows]
