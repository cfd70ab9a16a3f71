"""A study's record, and how it maps to the groups of a run file. See docs/run-file.md."""

import json
import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from hmwave import store
from hmwave.arrays import Array
from hmwave.config.schema import Config
from hmwave.named_files import named_files, stamps
from hmwave.runfile import format1
from hmwave.runfile.archive import Altered, Archive
from hmwave.runfile.logbook import BLANKS, Logbook
from hmwave.runs import ORIGIN_NAMES, PENDING, SET_ASIDE, STATUS_NAMES, Runs
from hmwave.store import Link, Tree
from hmwave.study import recording, view
from hmwave.study.adoption import Adoption, judged_by, parse, resolved, simulator_digest
from hmwave.summary import Summary

TABLES = ("runs", "record/runs", "state")  # written anew at each commit
UNSTAMPED = "null"  # in place of the stamps of a config's files
NO_RUNS = np.empty(0, dtype=np.int64)


class Record:
    """It only grows. A new study's has no config and no runs until it is told to `follow` one."""

    adoption: Adoption  # the present config
    runs: Runs  # the logbook as that config sees it

    def __init__(self) -> None:
        self.archive, self.book = Archive(Path()), Logbook()
        self.altered: Altered | None = None  # what was found amiss on opening
        self._adoptions: dict[str, Adoption] = {}

    @classmethod
    def open(cls, path: Path) -> tuple["Record", Tree, list[Summary]]:
        """Also the study's state, and the summary of each wave."""
        record, seen = cls(), {}  # type: ignore[var-annotated]
        with store.opened(path) as file:
            record.archive = archive = Archive(path, store.seals(file))
            own, table, state = (store.read(file[n], seen) for n in ("config", "runs", "state"))
            if file.attrs["hmwave_format"] == 1:
                state["waves"] = json.dumps(record._migrate(file, own, format1.runs(table)))
            else:
                trees = {name: store.read(file[name], seen) for name in TABLES}
                if not archive.names("configs"):
                    raise KeyError("its seals are gone")
                record._check(trees | {archive.names("configs")[-1]: own})
                record.book = Logbook.from_tree(trees["record/runs"])
                record.adoption = Adoption.from_tree(own)
                record.runs = _runs(table, record.adoption.config)
            count = len(json.loads(state["waves"]))
            texts = [store.read(file[f"waves/{k + 1}/summary"]) for k in range(count)]
        record._share()
        return record, state, [json.loads(text) for text in texts]

    def _check(self, trees: Mapping[str, Tree]) -> None:
        done: dict[int, str] = {}
        for name, tree in trees.items():
            if not self.altered and store.digest(tree, done) != self.archive.seals.get(name):
                what = _altered_run(tree) if name == "runs" else None
                self.altered = Altered(self.archive.path, what or name)

    def _migrate(self, file: h5py.File, own: Tree, table: Tree) -> list[str]:
        """In memory: the file itself changes only when the study is next saved."""
        config, path = parse(own["resolved"]), store.beside(self.archive.path, own["path"])
        first = self.drafted(config, "", path, json.loads(own["simulator"]), own["identity"])
        self.adopt(replace(first, text=own["text"], inputs=UNSTAMPED))
        self.enter(runs := _runs(table, config))
        book = self.book
        book.put("config", ~runs.holds, 0)
        found = recording.any_by_output(config, np.isfinite(runs.outputs))
        book.put("read", np.s_[:], found | (book.read & (runs.message != "")[:, None]))
        format1.add_retired(file, book)
        waves = enumerate(format1.waves(file, table), 1)
        entries = [self.add_wave(tree, config, runs, number) for number, tree in waves]
        for name, tree in format1.results(file).items():
            self.add_result(name, tree, "", entries)
        self.archive.unsaved |= dict.fromkeys(format1.OBSOLETE)
        return entries

    def adoptions(self) -> list[Adoption]:
        """Every config that the study has had, oldest first."""
        *earlier, _ = self.archive.names("configs")
        for name in earlier:
            if name not in self._adoptions:
                self._adoptions[name] = Adoption.from_tree(self.archive.get(name))
        return [*(self._adoptions[name] for name in earlier), self.adoption]

    def drafted(
        self, config: Config, text: str, path: Path, fingerprint: Mapping[str, str], identity: str
    ) -> Adoption:
        """What the record would keep of this config, with no run of another said to hold."""
        source = path.parent.resolve() / path.name
        data = named_files(text, path.parent).keys() - fingerprint.keys()
        return Adoption(
            text, resolved(config), config.model_dump_json(by_alias=True),
            os.path.relpath(source, self.archive.path.resolve().parent),
            json.dumps(stamps(sorted(data), path.parent)),
            json.dumps(fingerprint), simulator_digest(config, fingerprint), identity, NO_RUNS,
            recording.blocks_for(self.book, config), config,
        )  # fmt: skip

    def adopt(self, adoption: Adoption) -> None:
        names = self.archive.names("configs")
        if not names or self.archive.seal(names[-1]) != store.digest(adoption.to_tree()):
            self.archive.add("configs", adoption.to_tree())
        self.adoption = adoption
        if not names:
            self.runs = Runs.none(adoption.config.space.size, len(adoption.config.columns))

    def follow(
        self, config: Config, text: str, path: Path, fingerprint: Mapping[str, str], identity: str
    ) -> None:
        """Take the first config, or a rewording of the present one that changes no run."""
        if not self.archive.names("configs"):
            self.adopt(self.drafted(config, text, path, fingerprint, identity))
        elif (old := self.adoption).config is not config or old.fingerprint != fingerprint:
            new = self.drafted(config, text, path, fingerprint, identity)
            self.adopt(replace(new, digest=old.digest, kept=old.kept))

    def enter(self, runs: Runs) -> None:
        """`runs` are the record's own, with more rows, results or corrections."""
        if runs is not self.runs:
            adoption, number = self.adoption, len(self.archive.names("configs"))
            if old := recording.enter(self.book, self.runs, runs, adoption, number):
                self.archive.add("superseded", old)
            self.runs = runs
            self._share()

    def look(self) -> Runs:
        """See the logbook afresh, after a change of config or to the logbook itself."""
        self.runs = view.view(self.book, self.adoptions(), self.judged())
        self._share()
        return self.runs

    def _share(self) -> None:
        """Where the view is the logbook itself, as until the first edit, hold and store it once."""
        for name in BLANKS.keys() & vars(self.runs).keys():
            ours, theirs = getattr(self.book, name), getattr(self.runs, name)
            alike = ours.shape == theirs.shape and ours.dtype == theirs.dtype
            if ours is theirs or (alike and not recording.differs(ours, theirs).any()):
                theirs.flags.writeable = False
                setattr(self.book, name, theirs)

    def judged(self) -> Array:
        """Marks the runs that some wave has seen."""
        marks = np.zeros(len(self.book), dtype=bool)
        for wave in self.archive.index("waves", "seen").values():
            marks[wave["seen"] - 1] = True
        return marks

    def own_values(self, runs: Runs) -> dict[str, Array]:
        """A run that waits will be given the config's values; any other shows its own."""
        config, rows = self.adoption.config, runs.run_id - 1
        columns = config.space.columns(runs.parameters)
        foreign = ~runs.holds | np.isin(runs.run_id, self.adoption.kept)
        foreign &= runs.status != PENDING
        for name, column in columns.items() if foreign.any() else ():
            own = view.given_values(self.book, self.adoptions(), name)[rows]
            if (other := foreign & (own != column.astype(object))).any():
                columns[name] = column.astype(object)
                columns[name][other] = [_like(value, column) for value in own[other]]
        return columns

    def basis(self, config: Config, runs: Runs, number: int) -> str:
        """A digest of all that a wave is judged from."""
        seen = runs[runs.finished & (runs.wave <= number)]
        parts = {name: getattr(seen, name) for name in ("run_id", "wave", "status", "parameters")}
        outputs = np.where(np.isnan(seen.outputs), np.nan, seen.outputs)  # NaNs differ in bits
        parts |= {"outputs": outputs, "told": seen.message != ""}
        return store.digest(parts | {"config": judged_by(config), "number": number})

    def add_wave(self, tree: Tree, config: Config, runs: Runs, number: int) -> str:
        """A judgement that repeats an earlier one, as after an edit is undone, is that one."""
        tree = tree | {"basis": self.basis(config, runs, number)}
        key = {name: tree[name] for name in ("basis", "method", "summary")}
        for name, known in self.archive.index("waves", *key).items():
            if known == key:
                return name
        return self.archive.add("waves", tree | {"config": len(self.archive.names("configs"))})

    def _last_basis(self, waves: Sequence[str]) -> str:
        return self.archive.index("waves", "basis")[waves[-1]]["basis"] if waves else ""

    def results(self, waves: Sequence[str]) -> dict[str, str]:
        """By name, the entries that came from the last of these waves."""
        found: dict[str, str] = {}
        index = self.archive.index("results", "name", "basis", "outdates")
        basis = self._last_basis(waves) if index else ""
        for entry, result in index.items():
            if result["basis"] == basis:
                found.pop(result["outdates"], None)
                found[result["name"]] = entry
        return found

    def add_result(self, name: str, value: Tree, outdates: str, waves: Sequence[str]) -> None:
        tree = {
            "name": name,
            "basis": self._last_basis(waves),
            "outdates": outdates,
            "value": value,
        }
        last = (standing := self.results(waves)).get(name)
        if not last or outdates in standing or self.archive.seal(last) != store.digest(tree):
            self.archive.add("results", tree)

    def links(self, waves: Sequence[str]) -> dict[str, dict[str, Link]]:
        """The plain names for the entries that stand."""
        return {
            "waves": {str(k): Link(f"/{entry}") for k, entry in enumerate(waves, 1)},
            "inference": {name: Link(f"/{at}/value") for name, at in self.results(waves).items()},
        }

    def commit(self, state: Tree, waves: Sequence[str], fits: Mapping[str, Tree | None]) -> None:
        if self.altered:  # or it would be sealed as if it were sound
            raise self.altered
        links = {"config": Link(f"/{self.archive.names('configs')[-1]}"), **self.links(waves)}
        tables = {"runs": self._table(), "record/runs": self.book.to_tree(), "state": state}
        self.archive.commit({**tables, **fits}, links)

    def _table(self) -> Tree:
        runs, config = self.runs, self.adoption.config
        table = {f.name: getattr(runs, f.name) for f in fields(Runs)}
        if len(rows := np.flatnonzero(~runs.holds & (runs.status == SET_ASIDE))):
            own = self.own_values(runs[rows])  # no stand-in may pass for a run's value
            table["parameters"] = parameters = runs.parameters.copy()
            for at, (name, prior) in enumerate(config.space.priors.items()):
                parameters[rows, at] = view.held(prior, own[name])
        return table | {
            "checksum": _checksums(table),
            "parameter_names": np.array(config.space.names),
            "output_names": np.array(config.columns),
            "status_names": np.array(STATUS_NAMES),
            "origin_names": np.array(ORIGIN_NAMES),
        }


def _runs(table: Tree, config: Config) -> Runs:
    runs = Runs(**{f.name: table[f.name] for f in fields(Runs)})
    return replace(runs, parameters=view.with_stand_ins(config.space, runs.parameters))


def _like(value: Any, column: Array) -> Any:
    whole = isinstance(value, float) and value.is_integer() and column.dtype.kind != "f"
    return int(value) if whole else value


def _checksums(table: Tree) -> Array:
    """Of each run's values, so that an altered one can be named."""
    points, values = (np.ascontiguousarray(table[name]) for name in ("parameters", "outputs"))
    pairs = zip(points, values, strict=False)
    return np.array([zlib.crc32(outputs, zlib.crc32(point)) for point, outputs in pairs], np.uint32)


def _altered_run(table: Tree) -> str | None:
    now, stored = _checksums(table), table["checksum"]
    for row in np.flatnonzero(now != stored)[:1] if now.shape == stored.shape else ():
        return f"run {row + 1}, of wave {table['wave'][row]},"
    return None
