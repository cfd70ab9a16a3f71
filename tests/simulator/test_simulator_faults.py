"""No finished run is lost to a signal, a kill, a torn record or a full disk."""

import errno
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from simulator_support import advance, is_running, lines, requests, simulation, until, ys

from hmwave.errors import HmwaveError
from hmwave.simulator.requests import Result
from hmwave.simulator.results import journal
from hmwave.simulator.results.journal import LOCAL, Journal, Outcome, Writer

# Each run signs in. While the file `hang` exists, runs after the sixth never end.
FILES = {
    "m.sh": """echo $1 >> ../../started
        if [ $1 -gt 6 -a -e ../../hang ]; then
            trap 'echo y = -1; exit 0' TERM; echo $$ >> ../../pids; sleep 99 & wait
        fi
        echo y = $1""",
    "m.py": """import os, time
def f(a):
    with open('../../started', 'a') as file: file.write(f'{a}\\n')
    if a > 6 and os.path.exists('../../hang'):
        with open('../../pids', 'a') as file: file.write(f'{os.getpid()}\\n')
        time.sleep(99)
    return a""",
}
COMMAND, FUNCTION = {"command": "sh m.sh {{a}}"}, {"function": "m.py:f"}


def start(folder, keys, count, prelude=""):
    code = f"""import signal, simulator_support as s, pathlib
signal.signal(signal.SIGINT, signal.default_int_handler)
sim = s.simulation(pathlib.Path({str(folder)!r}), **{keys!r})
{prelude}
s.advance(sim, s.requests({count}))"""
    options = {"cwd": Path(__file__).parents[1], "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", code], **options)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
@pytest.mark.parametrize(
    ("keys", "number"),
    [
        (COMMAND, signal.SIGINT),
        (COMMAND, signal.SIGKILL),
        (FUNCTION, signal.SIGTERM),
        (FUNCTION, signal.SIGKILL),
    ],
)
def test_a_signal_loses_no_finished_run_and_fails_no_other(tmp_path, keys, number):
    sim, asked = simulation(tmp_path, FILES, **keys), requests(12)
    (tmp_path / "hang").touch()
    with start(tmp_path, keys, 12) as process:
        until(lambda: len(sim.collect(asked)) == 6 and lines(tmp_path / "pids"))
        process.send_signal(number)
        assert process.wait() == -number
    pids = lines(tmp_path / "pids")
    until(lambda: not any(map(is_running, pids)), 20 if number == signal.SIGKILL else 0)
    assert ys(sim.collect(asked)) == [1, 2, 3, 4, 5, 6]
    (tmp_path / "hang").unlink()
    assert ys(advance(sim, asked)) == list(range(1, 13))
    assert all(lines(tmp_path / "started").count(str(n)) == 1 for n in range(1, 7))


def test_a_record_torn_at_any_byte_costs_only_its_own_run(tmp_path):
    asked, book = requests(3), Journal(tmp_path, "study")
    results = [Result(r.run_id, {"y": 12.5}, {}, False, "a ]\n b", 1.0) for r in asked]
    with closing(Writer(book, LOCAL)) as writer:
        writer.add(map(Outcome, asked, results))
    (file,) = book.results.iterdir()
    data = file.read_bytes()
    for size in range(len(data) + 1):
        file.write_bytes(data[:size])
        assert book.collect(asked) == results[: data[:size].count(b"\n")]


@settings(max_examples=25, deadline=None)
@given(arrays(float, st.integers(0, 50)), st.floats(), st.text())
def test_records_carry_arrays_floats_and_text_exactly(series, number, text):
    (request,) = requests(1)
    with tempfile.TemporaryDirectory() as folder:
        book = Journal(Path(folder), "study")
        with closing(Writer(book, LOCAL)) as writer:
            result = Result(1, {"series": series[::-1], "y": number}, {}, False, text, 0.0)
            writer.add([Outcome(request, result)])
        (back,) = book.collect([request])
    assert back.outputs["series"].tobytes() == series[::-1].tobytes() and back.message == text
    np.testing.assert_equal(back.outputs["y"], number)


@pytest.mark.parametrize("keys", [COMMAND, FUNCTION])
def test_a_refused_write_stops_the_wave_and_fails_no_run(tmp_path, keys):
    sim, asked = simulation(tmp_path, FILES, **keys), requests(40)
    limit = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))"
    with start(tmp_path, keys, 40, "import sys; sys.dont_write_bytecode = True; " + limit) as run:
        assert "HmwaveError: cannot go on in" in run.stderr.read()
    saved = sim.collect(asked)
    assert 0 < len(saved) < 40 and not any(result.failed for result in saved)
    results = advance(sim, asked)
    assert ys(results) == list(range(1, 41)) and all(result in results for result in saved)


@pytest.mark.parametrize(
    "keys",
    [
        {"files": {"m.sh": "[ $1 = 1 ] && echo y = 1 || cat $0 > /dev/full"}, **COMMAND},
        {"files": {"m.py": "def f(a): return a < 2 or open('/dev/full', 'wb', 0).write(b'x')"}}
        | FUNCTION,
    ],
)
@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_simulator_that_meets_a_full_disk_has_not_failed(tmp_path, keys):
    sim = simulation(tmp_path, **keys)
    with pytest.raises(HmwaveError, match="disk space"):
        advance(sim, requests(3), jobs=1)
    assert ys(sim.collect(requests(3))) == [1]


def test_a_number_cut_short_by_a_full_disk_is_not_believed(tmp_path, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "statvfs", lambda _: os.statvfs_result([0] * 10))
    monkeypatch.setattr(tempfile, "TemporaryFile", full)
    sim = simulation(tmp_path, command="printf 'y = 12'")
    with pytest.raises(HmwaveError, match="No space left"):
        advance(sim, requests(1))
    assert not sim.collect(requests(1))


def test_a_run_under_way_is_saved_when_another_meets_trouble(tmp_path, monkeypatch):
    def append(stream, rows, real=journal._append):
        if any("-2-1-" in row for row in rows):
            raise OSError(errno.EIO, os.strerror(errno.EIO))
        real(stream, rows)

    monkeypatch.setattr(journal, "_append", append)
    sim = simulation(tmp_path, {"m.sh": "[ $1 = 1 ] && sleep 0.5; echo y = $1"}, **COMMAND)
    with pytest.raises(HmwaveError, match="Input/output error"):
        advance(sim, requests(5))
    assert ys(sim.collect(requests(5))) == [1]
