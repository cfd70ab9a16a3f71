"""Commands that come before the first wave."""

import json
import shutil
from pathlib import Path

import click

from hmwave.cli.common import FILE, say
from hmwave.errors import InputError, suggestion

PACKAGE = Path(__file__).parent.parent
# A wheel carries the examples inside the package; a checkout has them beside it.
BUNDLED = PACKAGE / "bundled" if (PACKAGE / "bundled").is_dir() else PACKAGE.parent


@click.command()
@click.argument("name", default="seirs")
@click.option("--dir", "folder", type=click.Path(path_type=Path), help="Default: hmwave-NAME.")
@click.option("--list", "listing", is_flag=True, help="List the examples.")
@click.pass_context
def demo(ctx: click.Context, name: str, folder: Path | None, listing: bool) -> None:
    """Copy an example, run it until done, and write its report."""
    from hmwave.cli.reporting import report
    from hmwave.cli.running import run_wave

    configs = {path.stem: path for path in sorted((BUNDLED / "configs").glob("*.yaml"))}
    if listing:
        for known, path in configs.items():
            click.echo(f"{known:12}{path.read_text('utf-8').splitlines()[0].lstrip('# ')}")
        return
    if name not in configs:
        raise InputError(f"no example '{name}'; {suggestion(name, configs)}")
    folder = folder or Path(f"hmwave-{name}")
    config, run = folder / "study.yaml", folder / "study.h5"
    text = configs[name].read_text("utf-8").replace(f"../examples/{name}/", "")
    if not (config.is_file() and config.read_text("utf-8") == text):  # else it resumes
        source = BUNDLED / "examples" / name
        files = [path.name for path in source.iterdir() if path.is_file()]
        for path in (config, run, *(folder / file for file in files)):
            if path.exists():
                raise InputError(f"{path} exists already; choose another folder with --dir")
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copy(source / file, folder)
        config.write_text(text, "utf-8")
        say(f"Copied the example to {folder}")
    if not run.exists():
        ctx.invoke(init, config=config)
    ctx.invoke(run_wave, run=run, until_done=True)
    ctx.invoke(report, run=run)


@click.command()
@click.option("--schema", is_flag=True, help="Print the config's JSON Schema, for editors.")
def template(schema: bool) -> None:
    """Print a short, commented config to start from."""
    if schema:
        from hmwave.config.schema import Config

        click.echo(json.dumps(Config.model_json_schema(), indent=1))
    else:
        click.echo((PACKAGE / "config" / "template.yaml").read_text("utf-8"), nl=False)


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
    own = study.config
    say(
        f"Created {study.path}: {own.space.size} free parameters, {len(own.columns)} outputs, "
        f"cutoff {own.targets(1).cutoff:.3g}, {own.wave_size} points a wave.\n"
        f"Next: hmwave run-wave {study.path}"
    )


COMMANDS = (demo, template, check, init)
