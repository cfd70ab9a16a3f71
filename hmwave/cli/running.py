"""Running waves, and seeing how far they have come."""

import json
from pathlib import Path

import click

from hmwave.cli.common import changing, run_argument, say, say_if_edited
from hmwave.cli.progress import Progress, progress_line, read_note
from hmwave.simulator.cluster.pace import obstacles, pace
from hmwave.summary import describe, next_step, share

COUNT = click.IntRange(1, 1_000_000)


@click.command("run-wave")
@run_argument
@click.option("--waves", type=COUNT, metavar="N", help="Run N waves.")
@click.option("--until-done", is_flag=True, help="Run waves until a stopping rule is met.")
@click.option("--runs", type=COUNT, metavar="N", help="Design points in each new wave.")
@click.option("--jobs", type=COUNT, metavar="N", help="Simulator runs at a time.")
@click.option("--stop-after", type=click.Choice(["design", "simulate"]), help="End at this stage.")
@click.option("--no-wait", is_flag=True, help="Do not wait for the scheduler; safe from cron.")
def run_wave(
    run: Path,
    waves: int | None,
    until_done: bool,
    runs: int | None,
    jobs: int | None,
    stop_after: str | None,
    no_wait: bool,
) -> None:
    """Finish the open wave, or else run a new one."""
    from hmwave.wave.loop import Orders, run_waves
    from hmwave.wave.setup import require_unchanged

    with changing(run) as study, Progress(run) as progress:
        require_unchanged(study)
        run_waves(study, Orders(waves, until_done, runs, jobs, stop_after, not no_wait), progress)
    say(next_step(study.status(), str(run)))


@click.command()
@run_argument
@click.option("--json", "as_json", is_flag=True, help="Print JSON, for scripts.")
def status(run: Path, as_json: bool) -> None:
    """Show a table of the waves, and what to do next."""
    from hmwave import store

    with store.opened(run) as file:
        state = json.loads(store.read(file["state/status"]))
        newest = int(file["runs/wave"][-1]) if state["pending"] else 0
    say_if_edited(run)
    note = read_note(run)
    queued = pace(store.runs_folder(run)) if newest and not note else None
    note = {"wave": newest, "doing": "with the scheduler", **queued} if queued else note
    stuck = obstacles(store.runs_folder(run)) if newest else []
    if as_json:
        click.echo(json.dumps(state | {"progress": note and note | {"obstacles": stuck}}, indent=1))
        return
    if state["waves"]:
        click.echo("wave    runs  failed  matches  not ruled out  readmitted  precision  cutoff")
        for wave in state["waves"]:
            click.echo(
                f"{wave['wave']:4} {wave['runs']:7} {wave['failed']:7} {wave['matches']:8}"
                f" {share(wave['nroy_fraction']):>14} {wave['readmitted']:11.0%}"
                f" {wave['precision']:10.0%} {wave['cutoff']:7.3g}"
            )
        click.echo("\n" + "\n  ".join(describe(state["waves"][-1])))
    if note:
        click.echo(f"In progress. {progress_line(note)}")
    for line in stuck:
        click.echo(line)
    if queued or not note:  # no hmwave is at work
        click.echo(next_step(state, str(run)))


COMMANDS = (run_wave, status)
