"""Handing runs to a scheduler, within the limits that its refusals reveal."""

import time
from collections.abc import Sequence

from hmwave.errors import HmwaveError
from hmwave.simulator.cluster.ledger import Ledger
from hmwave.simulator.cluster.queue import MOST_TASKS, ArrayTooLarge, NoRoom, Queue, Task
from hmwave.simulator.cluster.task import Orders
from hmwave.simulator.execution_settings import ExecutionSettings
from hmwave.simulator.requests import Request

Pack = dict[str, Request]  # one task's runs, by stamp


def submit(
    queue: Queue, ledger: Ledger, left: Pack, orders: Orders, execution: ExecutionSettings
) -> None:
    """As many of the runs that no task has as there is room for."""
    books = ledger.contents
    busy = [entry for _, entry in ledger.entries() if not left.keys().isdisjoint(entry.stamps)]
    held = {stamp for entry in busy for stamp in entry.stamps}
    new = [pair for pair in left.items() if pair[0] not in held]
    room = execution.jobs and execution.jobs - len(busy)
    if not new or (room is not None and room <= 0):
        return
    if left.keys().isdisjoint(books.first_submitted) and books.unsent != len(left):
        books.began, books.total = time.time(), len(left)
    books.total, books.execution = max(books.total, len(left)), execution
    batch = orders.settings.batch or 1
    size = batch * -(-max(execution.runs_per_task, -(-len(new) // MOST_TASKS)) // batch)
    packs = [dict(new[start : start + size]) for start in range(0, len(new), size)]
    try:
        _feed(queue, ledger, packs, orders.model_dump_json(exclude_defaults=True), room, not busy)
    finally:
        books.unsent = len(left.keys() - books.first_submitted.keys())
        ledger.save()


def _feed(
    queue: Queue, ledger: Ledger, packs: list[Pack], orders: str, room: int | None, alone: bool
) -> None:
    """Arrays double while they get in, and halve when refused.

    A lone array can hold more tasks than there is `room` for, since it can be told to keep to it.
    """
    books = ledger.contents
    size = 1 if books.no_room and queue.has_arrays else MOST_TASKS
    books.no_room, growth = "", 2
    while packs and (room is None or room > 0):
        most = MOST_TASKS if room is None or (alone and queue.has_arrays) else room
        size = min(size, most, len(packs), books.largest_array)
        try:
            _submit_job(queue, ledger, packs[:size], orders, room)
        except ArrayTooLarge:
            if size == 1:
                raise
            books.largest_array = size // 2
        except NoRoom as refusal:
            if size == 1 or not queue.has_arrays:
                books.no_room = " ".join(str(refusal).split())
                return
            size, growth = size // 2, 1
        else:
            packs, room, alone = packs[size:], room and room - size, False
            size *= growth


def _submit_job(
    queue: Queue, ledger: Ledger, packs: Sequence[Pack], orders: str, at_once: int | None
) -> None:
    job = ledger.open_job(orders, packs)
    entries = ledger.contents.jobs[job]
    try:
        for number in queue.submit(ledger.folder / job, len(packs), at_once):
            entries[number].accepted = True
    except HmwaveError as error:
        for number, entry in list(entries.items()):
            if not entry.accepted:
                ledger.clear(set(entry.stamps) - ledger.contents.losses.keys())
                if isinstance(error, NoRoom | ArrayTooLarge):
                    ledger.drop(Task(job, number))
                else:  # it may have got in all the same, so it stays on the books
                    ledger.withdraw(Task(job, number), entry)
        raise
