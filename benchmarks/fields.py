"""Speed and honesty of the emulators for series and fields: python benchmarks/fields.py [NAME...]

Times are printed as wall clock and as CPU. Set OPENBLAS_NUM_THREADS=1 for figures on one core.
"""

import inspect
import resource
import runpy
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import yaml
from scipy import linalg
from scipy.stats import qmc

from hmwave.config.loader import load_config
from hmwave.config.schema import Config
from hmwave.criteria.fitting import emulate_outputs
from hmwave.emulation.prediction import Prediction
from hmwave.runs import OK, PENDING, Runs
from hmwave.study import Study
from hmwave.wave.evidence import evidence_for
from hmwave.wave.judging import judge
from hmwave.wave.planning import add_runs, plan

ROOT = Path(__file__).parent.parent


@contextmanager
def timed(what):
    spent, wall, cpu = {}, time.perf_counter(), time.process_time()
    yield spent
    spent["cpu"] = time.process_time() - cpu
    print(f"{what}: {time.perf_counter() - wall:.3g} s wall, {spent['cpu']:.3g} s CPU", flush=True)


def study_of(config):
    none = np.empty(0, dtype=int)
    runs = Runs.pending(np.empty((0, config.space.size)), none, 1, 1, len(config.columns))
    return Study(Path("unsaved.h5"), config, "", Path("unsaved.yaml"), {}, runs)


def unit_config(inputs, outputs, **sections):
    parameters = {f"x{i}": [0, 1] for i in range(inputs)}
    return Config.model_validate({"parameters": parameters, "outputs": outputs, **sections})


def answer(study, model):
    rows = np.flatnonzero(study.runs.status == PENDING)
    study.runs = study.runs.changed(rows, status=OK, outputs=model(study.runs.parameters[rows]))


def wave(study, model):
    plan(study, None)
    answer(study, model)
    study.put_wave(study.judged + 1, judge(study, study.judged + 1))


def evidence_of(config, model, runs, seed=0):
    study = study_of(config)
    unit = qmc.LatinHypercube(config.space.size, rng=seed).random(runs)
    add_runs(study, config.space.from_unit(unit), 1)
    answer(study, model)
    return evidence_for(study, 1, study.runs)


def pulse(x, times):
    """A moving, widening pulse on a decay, with a ripple: not of low rank, nor separable."""
    a, b, c, d, e, f = np.pad(x, ((0, 0), (0, 6 - x.shape[1])), constant_values=0.5).T[:, :, None]
    peak = (1 + a) * np.exp(-(((times - 0.3 - 0.3 * b) / (0.12 + 0.1 * d)) ** 2))
    return peak + (1 + e) * np.exp(-(1 + 3 * c) * times) + 0.2 * f * np.sin(15 * times + 2 * a)


def kronecker():
    """Building from 200 runs x 50 outputs, given the hyperparameters, against the dense form."""
    outputs = {"y": {"coordinates": {"t": {"from": 0, "to": 49}}, "emulator": "outer_product"}}
    evidence = evidence_of(unit_config(6, outputs), lambda x: pulse(x, np.linspace(0, 1, 50)), 200)
    fitted = emulate_outputs(evidence).fits[0].emulator.emulator.parts[0]
    (side,), gp, repeats = fitted.sides, fitted.inputs, 200
    # Without larger nuggets the dense matrix, a product of two delicate ones, cannot be factorised.
    gp = replace(gp, noise=gp.noise + 1e-3)
    side = replace(side, covariance=side.covariance + 1e-3 * np.eye(50))
    with timed(f"outer product, {repeats} builds") as fast:
        for _ in range(repeats):  # copies, so that nothing is cached
            tau = replace(fitted, inputs=replace(gp), sides=(replace(side),)).posterior[2]
    with timed("dense, one build") as slow:
        regressors, y = np.kron(fitted.regressors(gp.x), side.regressors), fitted.y.ravel()
        covariance = np.kron(gp.correlation(gp.x, gp.x) + np.diag(gp.noise), side.covariance)
        covariance += regressors @ regressors.T
        factor = linalg.cho_factor(covariance.T, overwrite_a=True, check_finite=False)
        dense = y @ linalg.cho_solve(factor, y, check_finite=False) / y.size
    print(f"{slow['cpu'] / fast['cpu'] * repeats:,.0f} times faster; tau {tau:.6g}, {dense:.6g}")


def large(kind="outer_product"):
    """500 runs x 1,000 places x 100 times: hyperparameters, posterior and validation."""
    place, times = np.linspace(0, 1, 1000), np.linspace(0, 1, 100)

    def model(x):
        carried = pulse(x, times)[:, None, :] * np.exp(-place[:, None] * (1 + x[:, 2, None, None]))
        carried += 0.3 * pulse(x[:, ::-1], place)[:, :, None]
        return carried.reshape(len(x), -1)

    axes = {"place": {"from": 0, "to": 999}, "time": {"from": 0, "to": 99}}
    config = unit_config(6, {"y": {"coordinates": axes, "emulator": kind}})
    evidence = evidence_of(config, model, 500)
    with timed(f"{kind}, 500 runs x 100,000 outputs"):
        emulation = emulate_outputs(evidence)
    x = np.random.default_rng(1).random((50, 6))
    _accuracy(emulation.notes[0], emulation.model.predict(x), model(x))
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


def _accuracy(what, prediction, truth, cells=slice(None)):
    miss = (prediction.mean - truth)[:, cells]
    sd = np.sqrt(prediction.variance + prediction.noise)[:, cells]
    print(
        f"{what}: rms error {np.sqrt(np.mean(miss**2)):.3g}, median sd {np.median(sd):.3g}, "
        f"95% bands cover {np.mean(abs(miss) <= 1.96 * sd + 1e-9):.1%}"
    )


def thousand():
    """`hmwave run-wave` on 200 runs x 1,000 plain outputs, simulation included."""
    truth, times = np.array([[0.62, 0.35, 0.48, 0.7, 0.25, 0.55]]), np.linspace(0, 1, 1000)
    seen = pulse(truth, times)[0] + 0.03 * np.random.default_rng(0).standard_normal(1000)
    names = [f"x{i}" for i in range(6)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "model.py").write_text(
            f"import numpy as np\n{inspect.getsource(pulse)}\ndef simulate(**x):\n"
            "    y = pulse(np.array([list(x.values())]), np.linspace(0, 1, 1000))[0]\n"
            "    return {f'y{i}': value for i, value in enumerate(y.tolist())}\n"
        )
        config = {
            "simulator": {"function": "model.py:simulate"},
            "parameters": {key: [0, 1] for key in names},
            "outputs": {f"y{i}": {"observed": float(z), "sd": 0.03} for i, z in enumerate(seen)},
        }  # fmt: skip
        (folder / "study.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
        np.savetxt(folder / "truth.csv", truth, delimiter=",", header=",".join(names), comments="")

        def hmwave(*words):
            command = [sys.executable, "-m", "hmwave", *words]
            return subprocess.run(
                command, cwd=folder, check=True, stdout=subprocess.PIPE, text=True
            )

        hmwave("init", "study.yaml")
        before, wall = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
        hmwave("run-wave", "study.h5", "--runs", "200")
        cpu = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before
        print(f"run-wave: {time.perf_counter() - wall:.3g} s wall, {cpu:.3g} s CPU")
        print(
            "truth kept:", hmwave("predict", "study.h5", "truth.csv").stdout.split(",")[-1].strip()
        )


def correlated(studies=100, waves=2):
    """Synthetic studies, each with its own truth and its own draw of correlated errors."""
    times, days = np.linspace(0, 1, 40), np.arange(40)
    covariance = 0.02**2 * np.eye(40) + 0.06**2 * np.exp(-abs(days[:, None] - days) / 10)
    for criterion in ("implausibility", "multivariate"):
        kept, volumes = np.zeros(waves, dtype=int), []
        with timed(f"{studies} studies by {criterion}"):
            for seed in range(studies):
                rng = np.random.default_rng(seed)
                truth = rng.random((1, 3))
                observed = rng.multivariate_normal(pulse(truth, times)[0], covariance)
                series = {
                    "coordinates": {"day": days.tolist()}, "observed": observed.tolist(),
                    "sd": 0.02, "discrepancy": {"sd": 0.06, "length": 10},
                }  # fmt: skip
                study = study_of(unit_config(3, {"y": series}, criterion=criterion, seed=seed))
                for number in range(waves):
                    wave(study, lambda x: pulse(x, times))
                    kept[number] += study.region().contains(truth)[0]
                    if not study.wave().cloud.volume:
                        break
                volumes.append(study.wave().cloud.volume)
        print(f"truth kept after each wave: {kept}; median final region {np.median(volumes):.2%}")


def dynamic(runs=20, seeds=3):
    """O'Hagan's four approaches on the catchment: trained on 40 days, tested on 200 new points."""
    simulate = runpy.run_path(str(ROOT / "examples/catchment/model.py"))["simulate"]
    example, _ = load_config(ROOT / "configs/catchment.yaml")
    rain = example.fields[0].forcing[0]

    def model(x, days=40, rains=None):
        rains = [rain.values] * len(x) if rains is None else rains
        runs = (simulate(*row, days, own) for row, own in zip(x, rains, strict=True))
        paths = [[run["soil"], run["flow"]] for run in runs]
        return np.pad(paths, ((0, 0), (0, 0), (0, 80 - days)), constant_values=np.nan).reshape(
            -1, 162
        )

    def fitted(kind, seed, sd=0.0):
        series = {"coordinates": {"day": {"from": 0, "to": 80}}, "emulator": kind}
        series["forcing"] = {"rain": {"values": rain.values.tolist(), "sd": sd}}
        sections = {"parameters": example.parameters, "outputs": {"soil": series, "flow": series}}
        evidence = evidence_of(Config.model_validate(sections), model, runs, seed)
        return emulate_outputs(evidence).model

    rng = np.random.default_rng(1)
    x = example.space.from_unit(rng.random((200, 4)))
    features, truth = example.space.features(x), model(x, 80)
    for kind in ("outer_product", "separable", "components", "recursive"):
        with timed(f"{kind}, {seeds} fits"):
            fits = [fitted(kind, seed) for seed in range(seeds)]
        with timed(f"{kind}, {seeds * len(x)} predictions"):
            found = _joined([fit.predict(features) for fit in fits])
        spans = {"flow, days 1-40": slice(82, 122)}
        if kind in ("outer_product", "recursive"):
            spans |= {"flow, days 41-80": slice(122, 162), "soil, days 41-80": slice(41, 81)}
        for what, cells in spans.items():
            _accuracy(f"  {what}", found, np.tile(truth, (seeds, 1)), cells)
    rains = np.maximum(rain.values + rain.sd * rng.standard_normal((len(x), 81)), 0)
    found = fitted("recursive", 0, rain.sd.tolist()).predict(features)
    _accuracy("  flow, days 41-80, rain known to 20%", found, model(x, 80, rains), slice(122, 162))


def _joined(predictions):
    return Prediction(
        *(
            np.vstack([getattr(p, key) for p in predictions])
            for key in ("mean", "variance", "noise")
        )
    )


BENCHMARKS = {own.__name__: own for own in (large, kronecker, thousand, correlated, dynamic)}

if __name__ == "__main__":
    for chosen in sys.argv[1:] or BENCHMARKS:
        print(f"== {chosen}: {BENCHMARKS[chosen].__doc__}", flush=True)
        BENCHMARKS[chosen]()
