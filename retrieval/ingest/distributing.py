"""Has a Ray cluster's workers build segments in the index's folder, which they must all see at the same path."""

import json
import logging
import math
import os
import shutil
from collections import Counter
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from retr.enrich.finding import Stages
from retr.errors import RetrError, StoreError
from retr.indexers.devices import AUTO, CUDA, asked_device, device
from retr.indexers.files import forget_pages, patiently, sync, unique_name
from retr.indexers.manifest import INCOMING_FOLDER, SEGMENTS_FOLDER, Manifest, SegmentEntry, parse_entry
from retr.indexers.segment import segment_folder, write_segment
from retr.indexers.tables import Rows, map_table, write_table
from retr.indexers.writer import Writer
from retr.ingest.building import Builder
from retr.ingest.cluster import connected
from retr.ingest.document import from_rows, taken
from retr.ingest.options import Summary
from retr.ingest.validation import Validated
from retr.progress import Progress, no_progress
from retr.settings import Settings

PART_DOCUMENTS = 12_500  # What a worker that dies can have wasted.

_PART_BYTES = 64 << 20
_PARTS_A_WORKER = 4  # So that the workers end together.


@dataclass(frozen=True)
class _Job:
    index: Path
    incoming: Path  # Outside the segments' folder, from which each commit clears what it does not name.
    manifest: Manifest
    stages: Stages
    device: str


class RayBuilder:
    def __init__(self, writer: Writer, address: str, progress: Progress, stages: Stages) -> None:
        self._writer, self._address, self._progress = writer, address, progress
        incoming = writer.folder / INCOMING_FOLDER / unique_name()
        self._job = _Job(writer.folder, incoming, writer.manifest, stages, asked_device())
        self._encoded, self._annotated, self._skipped = 0, Counter[str](), Counter[str]()

    def with_counts(self, summary: Summary) -> Summary:
        annotated, skipped = dict(self._annotated), dict(self._skipped)
        return replace(summary, encoded_passages=self._encoded, annotated=annotated, not_annotated=skipped)

    def segments(self, run: Validated, rows: Rows) -> Generator[tuple[SegmentEntry, bool]]:
        """Each segment, moved into place, and whether it is the last. Ray runs a part again if its worker dies."""
        done = 0
        try:
            with connected(self._address) as ray:
                resources = ray.cluster_resources()
                gpus = int(resources.get("GPU", 0))
                gpus = gpus if gpus and _wants_gpus(self._job.device, run) else 0
                workers = gpus or max(int(resources.get("CPU", 1)), 1)
                parts = self._write_parts(run, rows, workers)
                for result in _built(ray, self._job, parts, min(workers, parts), has_gpus=bool(gpus)):
                    for entry in self._take(result):
                        done += entry.documents
                        self._progress("Encoding", done, len(rows))
                        yield entry, done == len(rows)
        finally:
            shutil.rmtree(self._job.incoming.parent, ignore_errors=True)
        if done != len(rows):
            raise StoreError(f"Ray built {done:,} of {len(rows):,} documents. Run the same command again.")

    def _write_parts(self, run: Validated, rows: Rows, workers: int) -> int:
        by_size = len(rows) * run.table.nbytes // len(run.table) // _PART_BYTES
        count = min(max(math.ceil(len(rows) / PART_DOCUMENTS), by_size, workers * _PARTS_A_WORKER), len(rows))
        self._job.incoming.mkdir(parents=True)
        for number, own in enumerate(np.array_split(rows, count)):
            with (self._job.incoming / f"{number}.arrow").open("wb") as file:
                write_table(file, pa.Table.from_batches(taken(run.table, own)).unify_dictionaries())
            forget_pages(run.spool)
        return count

    def _take(self, result: dict[str, Any]) -> Iterator[SegmentEntry]:
        if "error" in result:
            raise RetrError(result["error"])
        self._encoded += result["encoded_passages"]
        self._annotated.update(result["annotated"])
        self._skipped.update(result["not_annotated"])
        self._writer.misfits.update(result["misfits"])
        (segments := self._job.index / SEGMENTS_FOLDER).mkdir(exist_ok=True)
        for entry in map(parse_entry, result["segments"]):
            patiently(segment_folder(self._job.incoming, entry).rename, segments / entry.name)
            sync(segments)
            sync(self._job.index)
            yield entry


def _wants_gpus(asked: str, run: Validated) -> bool:
    """Ray counts them whatever build of torch there is. This node may have none itself."""
    if asked != AUTO or run.supply.taken == len(run.table):
        return asked == CUDA
    import torch

    return bool(torch.backends.cuda.is_built())


def _built(ray: Any, job: _Job, parts: int, workers: int, *, has_gpus: bool) -> Iterator[dict[str, Any]]:
    results = ray.data.from_items([{"part": number} for number in range(parts)], override_num_blocks=parts).map(
        _Worker,
        fn_constructor_args=(replace(job, device=CUDA if has_gpus else job.device),),
        compute=ray.data.ActorPoolStrategy(min_size=workers, max_size=workers, max_tasks_in_flight_per_actor=1),
        num_cpus=1,
        num_gpus=int(has_gpus),
    )
    results.context.enable_progress_bars = results.context.print_on_execution_start = False
    level = (chatter := logging.getLogger("ray.data")).level
    chatter.setLevel(logging.ERROR)
    try:
        for batch in results.iter_batches(batch_size=None, prefetch_batches=0):
            yield from map(json.loads, batch["result"])
    except ray.exceptions.RayError as error:
        raise RetrError(f"Ray failed: {str(error).strip().splitlines()[-1]}") from error
    finally:
        chatter.setLevel(level)


class _Worker:
    def __init__(self, job: _Job) -> None:
        os.environ["RETR_THREADS"] = "1"  # There is a worker for each core.
        self._job = job

    def __call__(self, row: dict[str, int]) -> dict[str, str]:
        try:
            with device(self._job.device):
                result = self._build(self._job.incoming / f"{row['part']}.arrow")
        except (RetrError, OSError, pa.ArrowException) as error:
            result = {"error": f"A Ray worker failed: {error}"}
        return {"result": json.dumps(result)}

    def _build(self, part: Path) -> dict[str, Any]:
        job, misfits = self._job, Counter[str]()
        if not part.exists():
            raise StoreError(f"It cannot see {job.index}. The index must be on storage that all nodes share.")
        table = map_table(part)
        builder = Builder(job.index, Settings.load(job.manifest.settings), no_progress, job.stages)
        builder.reuse(job.manifest.segments)
        with closing(builder.batches(from_rows(table, range(len(table))), len(table))) as batches:
            entries = [write_segment(job.incoming, batch, job.manifest.fields, misfits) for batch, _ in batches]
        summary = builder.with_counts(Summary())
        counts = {name: getattr(summary, name) for name in ("encoded_passages", "annotated", "not_annotated")}
        return counts | {"segments": list(map(asdict, entries)), "misfits": misfits}
