"""A study in memory: its config, its runs as that config sees them, and its waves."""

import json
import uuid
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from hmwave import __version__, store
from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.criteria.fit import Fit
from hmwave.errors import EmptyRegion, InputError
from hmwave.method import METHOD
from hmwave.runs import FAILED, PENDING, SET_ASIDE, Runs
from hmwave.sampling.region import Cloud, Region
from hmwave.store import runs_folder
from hmwave.study import cache
from hmwave.study.record import Record
from hmwave.study.stopping import verdict
from hmwave.summary import Summary, share

STAGES = ("design", "seeds", "fit", "region", "sample", "inference", "report")


@dataclass(frozen=True)
class Wave:
    summary: Summary
    fit: Fit
    cloud: Cloud
    matching: Array  # the ids of the runs that match
    validation: tuple[Mapping[str, Any], ...] = ()  # each of plain arrays, numbers and text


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
    polishing: int = 0  # the wave of an unfinished `calibrate --polish`
    entries: list[str] = field(default_factory=list)  # where the record has each wave
    record: Record = field(default_factory=Record)
    tell: Callable[[str], None] = warnings.warn  # for what the user should know
    _waves: dict[int, Wave] = field(default_factory=dict)
    _uncached: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.record.archive.names("configs"):
            self.record.archive.path = self.path
            self.sync()

    @classmethod
    def open(cls, path: Path, tell: Callable[[str], None] = warnings.warn) -> "Study":
        record, state, summaries = Record.open(path)
        adoption, runs = record.adoption, record.runs
        if record.altered:
            tell(f"Warning: {record.altered}.")
        return cls(
            path, adoption.config, adoption.text, store.beside(path, adoption.path),
            adoption.fingerprint, runs, adoption.identity, summaries, state["judged"],
            (state["goal_count"], state["goal_wave"]), state.get("all_run", False),
            state.get("polishing", 0), json.loads(state["waves"]), record, tell,
        )  # fmt: skip

    def sync(self) -> Record:
        """Enter in the record what has been done to the config's wording and to the runs."""
        self.record.follow(
            self.config, self.text, self.config_path, self.fingerprint, self.identity
        )
        self.record.enter(self.runs)
        return self.record

    def save(self) -> None:
        """Commit the study in one step."""
        state = {
            "status": json.dumps(self.status()),
            "judged": self.judged,
            "goal_count": self.goal[0],
            "goal_wave": self.goal[1],
            "all_run": self.all_run,
            "polishing": self.polishing,
            "waves": json.dumps(self.entries),
        }
        wanted = {cache.place(entry) for entry in self.entries}
        stored = [name for name in self.record.archive.seals if name.startswith("cache/")]
        fits: dict[str, store.Tree | None] = {name: None for name in stored if name not in wanted}
        fits |= {name: cache.packed(it) for name, it in self._uncached.items() if name in wanted}
        self.sync().commit(state, self.entries, fits)
        self._uncached.clear()

    @property
    def folder(self) -> Path:
        return runs_folder(self.path)

    @property
    def last_wave(self) -> int:
        """The newest wave that has runs of its own, finished or not."""
        waves = self.runs.designed[self.runs.status != SET_ASIDE]
        return int(waves.max(initial=len(self.summaries)))

    @property
    def awaited(self) -> Array:
        """The pending runs, but for stragglers that are left to a wave still to be designed."""
        return (self.runs.status == PENDING) & (self.runs.wave <= self.last_wave)

    def rng(self, wave: int, stage: str) -> np.random.Generator:
        return np.random.default_rng([self.config.seed, wave, STAGES.index(stage)])

    def parameters_of(self, runs: Runs) -> dict[str, Array]:
        """A column for each of the config's parameters, with the values that these runs had."""
        return self.record.own_values(runs)

    def finished(self, number: int | None = None) -> int:
        """The number of a finished wave: the given one, checked, or else the last."""
        count = len(self.summaries)
        if not count:
            raise InputError(f"{self.path} has no finished wave; run: hmwave run-wave {self.path}")
        if number is not None and not 1 <= number <= count:
            raise InputError(f"{self.path} has no wave {number}; its last finished wave is {count}")
        return number or count

    def as_of(self, number: int) -> "Study":
        """The study when this wave had just been judged. It is for reading only."""
        if number == len(self.summaries):
            return self
        return replace(
            self, runs=self.runs[self.runs.wave <= number], summaries=self.summaries[:number],
            judged=min(self.judged, number), all_run=False, entries=self.entries[:number],
        )  # fmt: skip

    def recorded(self, number: int) -> store.Tree:
        """A wave as it was judged, in plain arrays; see docs/run-file.md."""
        return self.record.archive.get(self.entries[self.finished(number) - 1])

    def wave(self, number: int | None = None) -> Wave:
        """If its fit has to be made again, all but the summary are the new fit's."""
        number = first = self.finished(number)
        while first and not self._from_cache(first):
            first -= 1
        if first < number:
            self.tell(
                f"{self.path} has no fit of wave {number} that this hmwave can use; "
                "fitting again from its runs."
            )
            for each in range(first + 1, number + 1):  # each builds on the one before
                self._fit_again(each)
            self.tell(f"{self.agreement(number)} `hmwave update`, or a new wave, stores the fits.")
        return self._waves[number]

    def _from_cache(self, number: int) -> bool:
        if number in self._waves:
            return True
        if (parts := cache.load(self.record.archive, self.entries[number - 1])) is None:
            return False
        if "cloud" not in parts:
            tree = self.recorded(number)
            checks = tuple(tree["validation"][str(at)] for at in range(len(tree["validation"])))
            cloud = Cloud(**tree["cloud"])
            parts |= {"cloud": cloud, "matching": tree["matching"], "validation": checks}
        self._waves[number] = Wave(self.summaries[number - 1], **parts)
        return True

    def _fit_again(self, number: int) -> None:
        wave = replace(cache.judging().judge(self, number), summary=self.summaries[number - 1])
        self._waves[number] = wave
        parts = {f.name: getattr(wave, f.name) for f in fields(wave) if f.name != "summary"}
        self._uncached[cache.place(self.entries[number - 1])] = parts

    def take_fits(self, other: "Study") -> None:
        """From another reading of the same waves, so that the next `save` stores them."""
        self._uncached |= other._uncached

    def is_cached(self, number: int) -> bool:
        """Whether a wave was judged by the present method, and its fit is at hand."""
        return self.recorded(number)["method"] == METHOD and self._from_cache(number)

    def agreement(self, number: int) -> str:
        """How a wave's region, as it is fitted now, compares with the sample in the record."""
        stored, now = self.recorded(number)["cloud"], self.wave(number).cloud.volume
        sizes = f"{share(now)} of the prior, where the stored one was {share(stored['volume'])}"
        if not stored["volume"]:
            return f"Wave {number}'s region is {sizes}."
        inside = self.region(number).contains(self.config.space.from_unit(stored["unit"])).mean()
        return f"Wave {number}'s region holds {inside:.1%} of the stored sample, and is {sizes}."

    def region(self, number: int | None = None) -> Region:
        number = self.finished(number)
        numbers = [number] if self.config.waves.revise else range(number, 0, -1)
        return Region(self.config.space, tuple(self.wave(k).fit for k in numbers))

    def cloud(self, number: int | None = None) -> Cloud:
        """A wave's sample of its region, which must not be empty."""
        cloud = self.wave(number).cloud
        if not cloud.volume:
            raise EmptyRegion(
                f"wave {self.finished(number)} found no NROY point; "
                f"for the diagnosis, run: hmwave status {self.path}"
            )
        return cloud

    def with_wave(self, number: int, wave: Wave) -> "Study":
        """A copy for reading, in which a wave has another fit."""
        return replace(self, _waves=self._waves | {number: wave})

    def put_wave(self, number: int, wave: Wave) -> None:
        """Any earlier judgement of the wave stays in the record."""
        tree = {
            "summary": json.dumps(wave.summary),
            "cloud": {f.name: getattr(wave.cloud, f.name) for f in fields(wave.cloud)},
            "validation": {str(at): dict(each) for at, each in enumerate(wave.validation)},
            "seen": self.runs.run_id[self.runs.finished & (self.runs.wave <= number)],
            "matching": wave.matching,
            "method": METHOD,
        }
        entry = self.record.add_wave(tree, self.config, self.runs, number)
        self.summaries[number - 1 : number] = [wave.summary]
        self.entries[number - 1 : number] = [entry]
        self._waves[number], self.judged, self.all_run = wave, number, False
        self._uncached[cache.place(entry)] = {"fit": wave.fit}

    def drop_waves_after(self, number: int) -> None:
        self._waves = {k: wave for k, wave in self._waves.items() if k <= number}
        del self.summaries[number:], self.entries[number:]
        self.judged = min(self.judged, number)

    def reopen(self, rows: Array) -> None:
        """These runs have changed, or will: the waves that see them must be judged again."""
        self.judged = int(self.runs.wave[rows].min(initial=self.judged + 1)) - 1

    def defer(self, run_ids: Array) -> None:
        """Let their wave be judged without these pending runs, which the next wave will see."""
        rows = np.asarray(run_ids, dtype=int) - 1
        self.runs = self.runs.changed(rows, wave=self.runs.wave[rows] + 1)

    def result(self, name: str) -> store.Tree | None:
        """The last that was stored under this name, if it came from the waves as they are."""
        entry = self.record.results(self.entries).get(name)
        return self.record.archive.get(entry)["value"] if entry else None

    def put_result(self, name: str, value: store.Tree, outdates: str = "") -> None:
        self.record.add_result(name, value, outdates, self.entries)

    def status(self) -> dict[str, Any]:
        runs, spent = self.runs, int(self.runs.finished.sum())
        pending = int(np.sum(runs.status == PENDING))
        if awaited := int(self.awaited.sum()):
            state, reason = "waiting", f"{awaited} runs of wave {self.last_wave} are pending"
        elif self.last_wave > self.judged:
            state, reason = "ready", f"wave {self.judged + 1} has its runs, and awaits judging"
        else:
            state, reason = verdict(self.config, self.summaries, spent + pending, self.all_run)
        return {
            "state": state,
            "reason": reason,
            "runs": spent,
            "failed": int(np.sum(runs.status == FAILED)),
            "pending": pending,
            "set_aside": int(np.sum((runs.status == SET_ASIDE) & runs.listed)),
            "has_simulator": self.config.simulator is not None,
            "version": __version__,
            "waves": self.summaries,
        }
