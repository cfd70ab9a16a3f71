"""A study in memory, and how it maps to the groups of a run file."""

import json
import os
import uuid
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from hmwave import __version__, store
from hmwave.config.schema import Config
from hmwave.criteria.base import Fit
from hmwave.criteria.kinds import KINDS
from hmwave.errors import EmptyRegion, InputError, TryLater
from hmwave.region.region import Region
from hmwave.region.sampling import Cloud
from hmwave.runs import FAILED, PENDING, SET_ASIDE, STATUS_NAMES, Runs
from hmwave.store import runs_folder
from hmwave.study.stopping import verdict
from hmwave.summary import Summary

STORED = KINDS | {"cloud": Cloud}
STAGES = ("design", "seeds", "fit", "region", "sample", "inference", "report")


@dataclass(frozen=True)
class Wave:
    summary: Summary
    fit: Fit
    cloud: Cloud


@dataclass
class Study:
    """Change its fields, then `save`; only the holder of `store.locked` may."""

    path: Path
    config: Config
    text: str  # the config as the user wrote it
    config_path: Path
    fingerprint: dict[str, str]  # of the simulator's files
    runs: Runs
    identity: str = field(default_factory=lambda: uuid.uuid4().hex)
    summaries: list[Summary] = field(default_factory=list)
    judged: int = 0  # waves after this one await judging, or judging again
    goal: tuple[int, int] = (0, 0)  # the N of an unfinished `--waves N`, and its last wave
    all_run: bool = False  # the last region is a few whole-number points, and each has been run
    _waves: dict[int, Wave] = field(default_factory=dict)
    _unsaved: dict[str, store.Tree | None] = field(default_factory=dict)

    @classmethod
    def open(cls, path: Path) -> "Study":
        with store.opened(path) as file:
            own, table = store.read(file["config"]), store.read(file["runs"])
            state, waves = store.read(file["state"]), file.get("waves", ())
            texts = [store.read(waves[f"{k + 1}/summary"]) for k in range(len(waves))]
        try:
            config = Config.model_validate(json.loads(own["resolved"]))
        except ValueError as error:
            raise InputError(
                f"{path}: hmwave {__version__} cannot read its config; it may need a newer one"
            ) from error
        return cls(
            path,
            config,
            own["text"],
            Path(os.path.relpath(os.path.normpath(path.resolve().parent / own["path"]))),
            json.loads(own["simulator"]),
            Runs(**{f.name: table[f.name] for f in fields(Runs)}),
            own["identity"],
            [json.loads(text) for text in texts],
            state["judged"],
            (state["goal_count"], state["goal_wave"]),
            state.get("all_run", False),
        )

    def save(self, **groups: store.Tree | None) -> None:
        """Commit the study, and any further top-level groups, in one step."""
        config, source = self.config, self.config_path.parent.resolve() / self.config_path.name
        own = {
            "text": self.text,
            "resolved": config.model_dump_json(exclude_unset=True, by_alias=True),
            "path": os.path.relpath(source, self.path.resolve().parent),
            "simulator": json.dumps(self.fingerprint),
            "identity": self.identity,
        }
        table = {f.name: getattr(self.runs, f.name) for f in fields(Runs)}
        table["parameter_names"] = np.array(config.space.names)
        table["output_names"] = np.array(config.columns)
        table["status_names"] = np.array(STATUS_NAMES)
        state = {
            "status": json.dumps(self.status()),
            "judged": self.judged,
            "goal_count": self.goal[0],
            "goal_wave": self.goal[1],
            "all_run": self.all_run,
        }
        changes = {"config": own, "runs": table, "state": state} | self._unsaved | groups
        store.commit(self.path, changes)
        self._unsaved.clear()

    @property
    def folder(self) -> Path:
        return runs_folder(self.path)

    @property
    def last_wave(self) -> int:
        """The newest wave that has runs, finished or not."""
        return int(self.runs.wave[self.runs.status != SET_ASIDE].max(initial=len(self.summaries)))

    def rng(self, wave: int, stage: str) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, wave, STAGES.index(stage)])

    def finished(self, number: int | None = None) -> int:
        """The number of a finished wave: the given one, checked, or else the last."""
        count = len(self.summaries)
        if not count:
            raise InputError(f"{self.path} has no finished wave; run: hmwave run-wave {self.path}")
        if number is not None and not 1 <= number <= count:
            raise InputError(f"{self.path} has no wave {number}; its last finished wave is {count}")
        return number or count

    def wave(self, number: int | None = None) -> Wave:
        number = self.finished(number)
        if number not in self._waves:
            with store.opened(self.path) as file:
                stored = file.get(f"waves/{number}/summary")
                if not stored or json.dumps(self.summaries[number - 1]) != store.read(stored):
                    raise TryLater(f"{self.path} changed while it was being read; try again")
                trees = (store.read(file[f"waves/{number}/{part}"]) for part in ("fit", "cloud"))
                fit, cloud = (store.from_tree(tree, STORED) for tree in trees)
            self._waves[number] = Wave(self.summaries[number - 1], fit, cloud)
        return self._waves[number]

    def region(self, number: int | None = None) -> Region:
        number = self.finished(number)
        numbers = [number] if self.config.waves.revise else range(number, 0, -1)
        return Region(self.config.space, sum((self.wave(k).fit.cuts for k in numbers), ()))

    def cloud(self, number: int | None = None) -> Cloud:
        """A wave's sample of its region, which must not be empty."""
        cloud = self.wave(number).cloud
        if not cloud.volume:
            raise EmptyRegion(
                f"wave {self.finished(number)} found no NROY point; "
                f"for the diagnosis, run: hmwave status {self.path}"
            )
        return cloud

    def put_wave(self, number: int, wave: Wave) -> None:
        self.summaries[number - 1 : number] = [wave.summary]
        self._waves[number], self.judged, self.all_run = wave, number, False
        self._unsaved["inference"] = None  # it came from emulators that are now out of date
        self._unsaved[f"waves/{number}"] = {
            "summary": json.dumps(wave.summary),
            "fit": store.to_tree(wave.fit, STORED),
            "cloud": store.to_tree(wave.cloud, STORED),
        }

    def drop_waves_after(self, number: int) -> None:
        for later in range(number + 1, len(self.summaries) + 1):
            self._unsaved |= {f"waves/{later}": None, "inference": None}
            self._waves.pop(later, None)
        del self.summaries[number:]
        self.judged, self.all_run = min(self.judged, number), False

    def status(self) -> dict[str, Any]:
        runs, spent = self.runs, int(self.runs.finished.sum())
        pending = int(np.sum(runs.status == PENDING))
        if pending:
            state, reason = "waiting", f"{pending} runs of wave {self.last_wave} are pending"
        elif self.last_wave > self.judged:
            state, reason = "ready", f"wave {self.judged + 1} has its runs, and awaits judging"
        else:
            state, reason = verdict(self.config, self.summaries, spent, self.all_run)
        return {
            "state": state,
            "reason": reason,
            "runs": spent,
            "failed": int(np.sum(runs.status == FAILED)),
            "pending": pending,
            "set_aside": int(np.sum(runs.status == SET_ASIDE)),
            "has_simulator": self.config.simulator is not None,
            "version": __version__,
            "waves": self.summaries,
        }
