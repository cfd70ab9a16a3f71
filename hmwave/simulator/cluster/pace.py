"""How far a scheduler has come, from the files alone. `status` imports this, so it stays light."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from hmwave.errors import counted, listing


def pace(root: Path) -> dict[str, Any] | None:
    """The runs done of those handed over, and when the rest will be if they come as quickly."""
    with suppress(OSError, ValueError, KeyError):
        books = _books(root)
        tasks = (task for job in books.get("jobs", {}).values() for task in job.values())
        if not (books.get("unsent") or any(task["stamps"] for task in tasks)):
            return None
        owed = {stamp.encode() for stamp in books.get("first_submitted", ())}
        for file in (root / "results").glob("[!.]*"):
            with suppress(FileNotFoundError), file.open("rb") as stream:
                owed.difference_update(line.partition(b" ")[0] for line in stream)
        left, now = len(owed) + books.get("unsent", 0), time.time()
        done = books["total"] - left
        ends = now + left * (now - books["began"]) / done if done and left else None
        return {"done": done, "total": books["total"], "ends": ends}
    return None


def obstacles(root: Path) -> list[str]:
    """Why tasks are not getting on, as of the last look at the queue."""
    with suppress(OSError, ValueError):
        books = _books(root)
        lines = [
            f"{counted(len(ids), 'task')} cannot start ({listing(ids, 3)}): {reason}"
            for reason, ids in books.get("obstacles", {}).items()
        ]
        if books.get("no_room") and (unsent := books.get("unsent")):
            lines.append(
                f"No room in the queue yet for {counted(unsent, 'run')}: {books['no_room']}"
            )
        return lines
    return []


def _books(root: Path) -> dict[str, Any]:
    return json.loads((root / "jobs" / "ledger.json").read_bytes())
