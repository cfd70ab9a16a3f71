"""Random histories of edits, imports, retries and kills, against a simulator with a known formula.

Whatever is done, each stored run satisfies the formula, none vanishes, and undoing edits restores
the export and the region. HMWAVE_HISTORIES=100 tries more seeds.
"""

import copy
import csv
import json
import multiprocessing
import os
import random
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
from cli_support import call, rows, state

from hmwave import store
from hmwave.cli import main
from hmwave.study import Study

RUN, STEPS = "study.h5", 14
MODEL = """
import os, signal
HOME, VERSION = os.path.dirname(__file__), {version}
def simulate(a, b, kind, k):
    if os.path.exists(fuse := HOME + "/fuse") and a > 0.5:
        victim = int(open(fuse).read())
        os.remove(fuse)
        os.kill(victim, signal.SIGKILL)
    assert a < 0.9 or os.path.exists(HOME + "/mended")
    return {{"y": a + b * b + k + (kind == "wet") / 10 + VERSION / 8, "z": a * (1 + b), "w": a - b}}
"""
START = {
    "simulator": {"function": "model.py:simulate"},
    "parameters": {"a": [0, 1], "b": [0, 1], "kind": {"choice": ["dry", "wet"]}, "k": {"fixed": 0}},
    "outputs": {"y": {"observed": 0.9, "sd": 0.1}, "z": {"observed": 0.6, "sd": 0.2}},
    "waves": {"runs": 10},
    "execution": {"jobs": 1},
    "version": 0,  # of the model's file, and so no key of the config
}
EDITS = [
    ("parameters", "b", {"fixed": 0.5}),
    ("parameters", "b", [0, 1]),
    ("parameters", "a", [0.2, 0.7]),
    ("parameters", "a", [-0.5, 1]),
    ("parameters", "kind", {"choice": ["dry", "wett"]}),
    ("parameters", "kind", {"choice": ["wet", "dry", "icy"]}),
    ("parameters", "kind", {"fixed": "wet"}),
    ("parameters", "k", {"fixed": 0.1}),
    ("parameters", "k", [0, 0.2]),
    ("outputs", "z", None),
    ("outputs", "z", {"read": "2 * z", "observed": 1.2, "sd": 0.4}),
    ("outputs", "z", {"valid": [0, 1]}),
    ("outputs", "w", {}),
    ("outputs", "y", {"observed": 0.7, "sd": 0.15}),
    (None, "version", 1),
    (None, "version", 0),
]

forks = multiprocessing.get_context("forkserver")  # real processes, for the cost of one start
forks.set_forkserver_preload(["hmwave.cli", "hmwave.wave.loop", "filelock", "pytest"])


def formula(row, version, config):
    a, b, k = (float(row[name]) for name in "abk")
    doubled = 1 + ("read" in config["outputs"].get("z", {}))
    y = a + b * b + k + (row["kind"] == "wet") / 10 + version / 8
    return {"y": y, "z": doubled * a * (1 + b), "w": a - b}


def doomed(words, commits, saved):
    """A command that is killed just before or after a commit, or with none by its simulator."""
    real = store.replace_file

    def replace_file(path, content):
        nonlocal commits
        commits -= 1
        if commits or saved:
            real(path, content)
        if not commits:
            os.kill(os.getpid(), signal.SIGKILL)

    if not commits:
        Path("fuse").write_text(str(os.getpid()))
    os.dup2(os.open("log", os.O_WRONLY | os.O_CREAT | os.O_TRUNC), 2)
    store.replace_file, sys.argv = replace_file, ["hmwave", *words]
    main()


class History:
    def __init__(self, seed):
        self.rng, self.table = random.Random(seed), []
        self.good = {}  # by run id: the simulator's version, and the parameters
        self.ended = set()
        self.versions = {}  # by the digest of each simulator
        self.write(START)
        call("init study.yaml")
        self.do("run-wave", RUN)

    def write(self, config):
        self.config = config
        Path("model.py").write_text(MODEL.format(version=config["version"]))
        Path("study.yaml").write_text(json.dumps({k: config[k] for k in START if k != "version"}))

    def do(self, *words, may_be_killed=True, statuses=(0, 3)):
        print(*words, self.config["parameters"], self.config["outputs"], self.config["version"])
        if may_be_killed and self.rng.random() < 0.15:
            fate = list(map(str, words)), self.rng.randrange(3), self.rng.random() < 0.5
            (process := forks.Process(target=doomed, args=fate)).start()
            process.join(120)
            print("doomed:", fate, process.exitcode)
            Path("fuse").unlink(missing_ok=True)
            assert "\nTraceback" not in Path("log").read_text()
            if words[0] != "update":  # or else it is unknown which config the file has
                self.check()
        result = call(*words, status=None)
        assert result.exit_code in statuses, result.stderr
        if result.exit_code != 2:
            self.check()
        return result

    def check(self):
        table, version = rows("export", RUN), self.config["version"]
        ended = {row["run_id"] for row in table if row["status"] in ("ok", "failed")}
        assert self.ended <= {row["run_id"] for row in table}, "a run has vanished"
        self.ended |= ended
        made = Study.open(Path(RUN)).record
        versions = [0] + [self.versions.setdefault(a.digest, version) for a in made.adoptions()]
        for row in table:
            config = made.book.config[int(row["run_id"]) - 1]
            point = {
                name: row[name] if name == "kind" else float(row[name])
                for name in START["parameters"]
            }
            if row["y"]:
                assert self.good.setdefault(row["run_id"], (versions[config], point)) == (
                    versions[config],
                    point,
                )
            assert row["run_id"] not in self.good or row["y"], "a result has vanished"
            assert row["status"] != "ok" or versions[config] == version
            for name, value in formula(row, versions[config], self.config).items():
                assert not row.get(name) or float(row[name]) == pytest.approx(value), row

    def adopt(self, config, old_runs):
        before = self.config
        self.write(config)
        result = self.do("update", RUN, statuses=(0, 2, 3))
        if result.exit_code == 2:
            assert "--old-runs" in result.stderr
            keepable = (
                config["version"] == before["version"] and "--old-runs keep\n" in result.stderr
            )
            self.do(
                "update",
                RUN,
                "--old-runs",
                old_runs if keepable else "set-aside",
                may_be_killed=False,
            )

    def edit(self):
        config, (section, key, value) = copy.deepcopy(self.config), self.rng.choice(EDITS)
        (config[section] if section else config)[key] = value
        config["outputs"] = {name: it for name, it in config["outputs"].items() if it is not None}
        self.adopt(config, old_runs := self.rng.choice(["keep", "set-aside"]))
        return old_runs

    def wave(self):
        self.do("run-wave", RUN, *self.rng.choice([(), (), ("--stop-after", "design")]))

    def retry(self):
        Path("mended").touch()
        self.do("retry", RUN)

    def grow_table(self):
        """The table is begun anew whenever the config changes what its rows would mean."""
        space = Study.open(Path(RUN)).config.space
        if self.table and self.table[0] != self.config:
            self.table = []
        self.table = self.table or [self.config]
        for _ in range(self.rng.randrange(1, 4)):
            unit = [[self.rng.random() for _ in space.names]]
            point = {n: c.item() for n, c in space.columns(space.from_unit(np.array(unit))).items()}
            self.table.append(point | formula(point, self.config["version"], START))  # unconverted
        with open("runs.csv", "w", newline="") as file:
            writer = csv.DictWriter(
                file, [*START["parameters"], *self.config["outputs"]], extrasaction="ignore"
            )
            writer.writeheader()
            writer.writerows(self.table[1:])
        self.do("import", RUN, "runs.csv")
        points = [row["a"] for row in rows("export", RUN)]
        assert all(points.count(repr(row["a"])) == 1 for row in self.table[1:])

    def outcome(self):
        waves = state()["waves"]
        region = call("sample", RUN, "-n", 5, status=None).stdout if waves else ""
        return rows("export", RUN), waves, region

    def settle(self):
        """So that no reopened wave is left for an update to judge."""
        if state()["pending"] or "awaits" in state()["reason"]:
            self.do("run-wave", RUN, may_be_killed=False)

    def edit_and_undo(self):
        self.settle()
        before, trail = self.outcome(), []
        for _ in range(self.rng.randrange(1, 3)):
            trail.append((self.config, self.edit()))
        for config, old_runs in reversed(trail):
            self.adopt(config, old_runs)
        assert self.outcome() == before

    def back(self):
        self.settle()
        before = self.outcome()
        if waves := len(before[1]):
            self.do("update", RUN, "--back-to", self.rng.randrange(waves))
            if self.rng.random() < 0.7:
                way = self.rng.choice([("--restore",), ("--back-to", waves)])
                self.do("update", RUN, *way, may_be_killed=False)
                assert self.outcome() == before


@pytest.mark.parametrize("seed", range(int(os.environ.get("HMWAVE_HISTORIES", 2))))
def test_no_history_changes_or_loses_a_run(hmwave, seed):
    history = History(seed)
    steps = ["edit", "edit_and_undo", "edit_and_undo", "wave", "retry", "grow_table", "back"]
    for step in history.rng.sample(steps * 2, STEPS):
        print("--", step)
        getattr(history, step)()
    call("verify", RUN)
