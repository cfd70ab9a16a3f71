"""Commands that come before the first wave."""

import json
import os
import shlex
from pathlib import Path
from typing import TYPE_CHECKING

import click

from hmwave.cli.common import FILE, say
from hmwave.errors import InputError, counted, suggestion

if TYPE_CHECKING:
    from hmwave.study import Study

PACKAGE = Path(__file__).parent.parent
# A wheel carries the examples inside the package; a checkout has them beside it.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent


def examples() -> dict[str, Path]:
    return {path.stem: path for path in sorted((BUNDLED / "configs").glob("*.yaml"))}


def copy_example(name: str, folder: Path) -> None:
    """What is there from an earlier call may stay, so that the demo resumes."""
    source = BUNDLED / "examples" / name
    files = {
        folder / path.relative_to(source): path
        for path in sorted(source.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    config = examples()[name].read_bytes().replace(f"../examples/{name}/".encode(), b"")
    contents = {copy: path.read_bytes() for copy, path in files.items()}
    contents[folder / "study.yaml"] = config
    in_the_way = [p for p, data in contents.items() if p.exists() and p.read_bytes() != data]
    if (folder / "study.h5").exists() and not (folder / "study.yaml").exists():
        in_the_way.append(folder / "study.h5")
    if in_the_way:
        raise InputError(f"{in_the_way[0]} exists already; choose another folder with --dir")
    for path, data in contents.items():
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(data)
            if path in files and os.access(files[path], os.X_OK):
                path.chmod(0o755)


@click.command()
@click.argument(
    "name",
    default="seirs",
    shell_complete=lambda ctx, argument, start: [n for n in examples() if n.startswith(start)],
)
@click.option(
    "--dir", "folder", type=click.Path(file_okay=False, path_type=Path),
    help="Where to put it. Default: hmwave-NAME.",
)  # fmt: skip
@click.option("--list", "listing", is_flag=True, help="List the examples.")
@click.pass_context
def demo(ctx: click.Context, name: str, folder: Path | None, listing: bool) -> None:
    """Copy an example, run it until done, and write its report."""
    from hmwave.cli.reporting import report
    from hmwave.cli.running import run_wave

    configs = examples()
    if listing:
        for known, path in configs.items():
            click.echo(f"{known:11} {path.read_text('utf-8').splitlines()[0].lstrip('# ')}")
        return
    if name not in configs:
        raise InputError(f"no example '{name}'; {suggestion(name, configs)}")
    folder = folder or Path(f"hmwave-{name}")
    run = folder / "study.h5"
    copy_example(name, folder)
    if not run.exists():
        from hmwave.wave.setup import create

        say(f"Copied the example to {folder}\n{created(create(folder / 'study.yaml', run))}")
    ctx.invoke(run_wave, run=run, until_done=True)
    ctx.invoke(report, run=run)


@click.command()
def template() -> None:
    """Print a short, commented config to start from."""
    click.echo((PACKAGE / "config" / "template.yaml").read_text("utf-8"), nl=False)


@click.command()
def schema() -> None:
    """Print the config's JSON Schema, for editors."""
    from hmwave.config.editors import json_schema

    click.echo(json.dumps(json_schema(), indent=1))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print a script that completes commands and options.

    For bash, add to ~/.bashrc: eval "$(hmwave completion bash)"
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "hmwave", "_HMWAVE_COMPLETE", f"{shell}_source")


@click.command()
@click.argument("config", type=FILE)
def check(config: Path) -> None:
    """Validate CONFIG, and make one trial run at the priors' medians."""
    from hmwave.wave import trial

    for line in trial.check(config):
        click.echo(line)


@click.command()
@click.argument("config", type=FILE)
@click.option("-o", "--output", type=FILE, help="The run file. Default: CONFIG, ending in .h5.")
def init(config: Path, output: Path | None) -> None:
    """Create the run file of a new study."""
    from hmwave.wave.setup import create

    study = create(config, output)
    say(f"{created(study)}\nNext: hmwave run-wave {shlex.quote(str(study.path))}")


def created(study: "Study") -> str:
    config = study.config
    return (
        f"Created {study.path}: {counted(config.space.size, 'free parameter')}, "
        f"{counted(len(config.columns), 'output')}, cutoff {config.targets(1).cutoff:.3g}, "
        f"{counted(config.wave_size, 'point')} a wave."
    )


COMMANDS = (demo, template, check, init)
AIDS = (schema, completion)
