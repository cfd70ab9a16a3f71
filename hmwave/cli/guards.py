"""Guards against two slips: an answer for a config since edited, and `-o` naming an input."""

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from hmwave.errors import InputError
from hmwave.files import require_writable
from hmwave.named_files import named_files, stamps


def _stored(run: Path, *names: str) -> tuple[Path, dict[str, Any]]:
    """The config's place, and some of what the run file says of it. `status` needs it quick."""
    from hmwave import store

    with store.opened(run) as file:
        own = {name: store.read(file["config"][name]) for name in names if name in file["config"]}
        return store.beside(run, store.read(file["config/path"])), own


def edit_notice(run: Path) -> str:
    """Empty unless the config on disk would give other answers than the stored one."""
    path, own = _stored(run, "text", "inputs")
    if not path.is_file():
        return ""
    with suppress(OSError, UnicodeError):
        known = json.loads(own.get("inputs", "null"))
        if path.read_text("utf-8-sig") == own["text"]:
            if known is None:  # format 1 has no stamps
                known = dict.fromkeys(named_files(own["text"], path.parent))
            if stamps(known, path.parent) == known:
                return ""
    from hmwave.config.loader import load_config
    from hmwave.study.adoption import alike, parse

    with suppress(InputError):
        now, _ = load_config(path, check_files=False)
        if alike(now, parse(_stored(run, "resolved")[1]["resolved"])):
            return ""
    return (
        f"Note: {path}, or a file that it reads, has been edited. This answer is for the config "
        f"that is stored in {run}. To adopt the edit: hmwave update {run}"
    )


def _inputs(run: Path) -> Iterator[Path]:
    """The files and folders that a study reads, or has read."""
    import yaml

    from hmwave import store
    from hmwave.simulator.inputs.fingerprint import SimulatorFiles
    from hmwave.study.adoption import parse

    path, own = _stored(run, "text", "resolved", "simulator")
    yield from (run, store.runs_folder(run), path)
    if simulator := parse(own["resolved"]).simulator:
        files = SimulatorFiles(simulator, path.parent.resolve(), store.runs_folder(run).absolute())
        yield from filter(Path.is_file, map(Path, files.paths(json.loads(own["simulator"]))))
    yield from named_files(own["text"], path.parent).values()
    with suppress(OSError, UnicodeError, yaml.YAMLError):
        yield from named_files(path.read_text("utf-8-sig"), path.parent).values()
    with store.opened(run) as file:
        # A table with run ids is a design that was filled in, and the next one may replace it.
        tables = [each for each in file.get("record/tables", {}).values() if "label" not in each]
        sources = {store.read(each["path"]) for each in tables}
    yield from (store.beside(run, source) for source in sources)


def protect(output: Path | None, run: Path, *others: Path) -> None:
    """A slip in `-o` must not cost an input. `others` are those of the command itself."""
    if not (output and output.is_file()):
        return
    for path in (*others, *_inputs(run)):
        if path.exists() and (
            output.samefile(path) or output.resolve().is_relative_to(path.resolve())
        ):
            raise InputError(f"-o {output} would overwrite an input of {run}; choose another name")
    with output.open("rb") as file:
        is_hdf5 = file.read(4) == b"\x89HDF"
    if (is_hdf5 and output.suffix != ".nc") or output.suffix in (".yaml", ".yml"):
        raise InputError(f"-o {output} would overwrite a config or a run file")
    require_writable(output)
