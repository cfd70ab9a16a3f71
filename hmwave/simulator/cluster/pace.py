"""How far a scheduler has come, from the files alone. `status` imports this, so it stays light."""

import json
import time
from contextlib import suppress
from pathlib import Path
from typing import Any


def pace(root: Path) -> dict[str, Any] | None:
    """The runs done of those handed over, and when the rest will be if they come as quickly."""
    with suppress(OSError, ValueError, KeyError):
        books = json.loads((root / "jobs" / "ledger.json").read_bytes())
        tasks = (task for job in books["jobs"].values() for task in job.values())
        if not any(task["stamps"] for task in tasks):
            return None
        owed = {stamp.encode() for stamp in books["first_submitted"]}
        for file in (root / "results").glob("[!.]*"):
            with suppress(FileNotFoundError), file.open("rb") as stream:
                owed.difference_update(line.partition(b" ")[0] for line in stream)
        left, now = len(owed) + books.get("unsent", 0), time.time()
        done = books["total"] - left
        ends = now + left * (now - books["began"]) / done if done and left else None
        return {"done": done, "total": books["total"], "ends": ends}
    return None
