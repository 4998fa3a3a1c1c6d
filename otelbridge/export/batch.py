"""The unit of delivery: one encoded export request."""

from typing import Any, NamedTuple

from otelbridge.export.signals import Signal, request_class

# A gRPC receiver takes 4 MiB by default, and an nginx in front of it 1 MiB.
MAX_BATCH_BYTES = 1_000_000

# The repeated fields that lead from a request to its items.
_LEVELS = {
    "traces": ("resource_spans", "scope_spans", "spans"),
    "metrics": ("resource_metrics", "scope_metrics", "metrics", "data_points"),
    "logs": ("resource_logs", "scope_logs", "log_records"),
}


class Batch(NamedTuple):
    payload: bytes  # a serialized export request
    items: int  # spans, metric points or log records
    signal: Signal = "traces"
    offset: int = 0  # of a piece: how many items come before it in the batch that it was cut from


def halve(batch: Batch) -> tuple[Batch, Batch]:
    """Split a batch of two or more items. Each keeps its order, resource and scope."""
    middle = batch.items // 2
    return part_of(batch, 0, middle), part_of(batch, middle, batch.items)


def part_of(batch: Batch, start: int, stop: int) -> Batch:
    request = request_class(batch.signal).FromString(batch.payload)
    _keep(request, _LEVELS[batch.signal], start, stop)
    return Batch(request.SerializeToString(), stop - start, batch.signal, batch.offset + start)


def _keep(message: Any, levels: tuple[str, ...], start: int, stop: int) -> int:
    """Remove the items outside this range, and what held only those. Returns how many there were."""
    if levels == ("data_points",):
        message = getattr(message, message.WhichOneof("data"))
    children = getattr(message, levels[0])
    if len(levels) == 1:
        count = len(children)
        del children[max(stop, 0) :]
        del children[: max(start, 0)]
        return count
    seen, emptied = 0, []
    for index, child in enumerate(children):
        first = seen
        seen += _keep(child, levels[1:], start - first, stop - first)
        if max(first, start) >= min(seen, stop):
            emptied.append(index)
    for index in reversed(emptied):
        del children[index]
    return seen
