"""Which segments to merge next."""

from collections.abc import Sequence

from retr.indexers.manifest import SegmentEntry

SMALL_BYTES = 1 << 20  # Rewriting this much costs little more than any commit does.
MAX_MERGE_BYTES = 8 << 30  # Larger segments search faster, but a merge holds up other writers for minutes.
MOST_UNMERGED = 48  # Segments, while a run goes on.
_MAX_DELETED_SHARE = 0.25


def choose_merge(entries: Sequence[SegmentEntry], live_counts: Sequence[int], free_bytes: int) -> list[int]:
    """The positions of the segments to rewrite as one; none if the index is in good shape.

    A segment joins all the smaller ones once they add up to its size. So sizes at least double from one
    segment to the next, and a document is rewritten a logarithmic number of times.
    """
    live_shares = [live / entry.documents for entry, live in zip(entries, live_counts, strict=True)]
    sizes = [entry.size * share for entry, share in zip(entries, live_shares, strict=True)]
    limit = min(MAX_MERGE_BYTES, free_bytes // 2)  # The copy, and its temporary files.
    smallest_first = sorted(range(len(sizes)), key=sizes.__getitem__)
    chosen, smaller = 0, 0.0
    for count, position in enumerate(smallest_first, 1):
        if smaller + sizes[position] > limit:
            break
        if count > 1 and sizes[position] <= max(SMALL_BYTES, smaller * 1.25):
            chosen = count
        smaller += sizes[position]
    if chosen:
        return sorted(smallest_first[:chosen])
    return [n for n, share in enumerate(live_shares) if 1 - share > _MAX_DELETED_SHARE and sizes[n] <= limit][:1]
