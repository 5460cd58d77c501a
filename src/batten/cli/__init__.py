"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from batten.cli import curves, fit, invert, predict, score, show, smooth, versus
from batten.cli.console import failures_reported, guarded
from batten.cli.process import prepare_streams, tidy_on_termination
from batten.version import VERSION

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)
for command in (
    fit.fit,
    predict.predict,
    invert.invert,
    smooth.smooth,
    score.score,
    versus.versus,
    show.show,
    curves.curves,
):
    app.command()(guarded(command))


def _print_version(asked: bool) -> None:
    if asked:
        print(f"batten {VERSION}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Fit lines, curves, surfaces and class boundaries to a table."""


def main() -> None:
    gc.set_threshold(200_000)  # imports make many objects and no garbage
    atexit.register(gc.freeze)  # or Python would collect them all on its way out
    prepare_streams()
    tidy_on_termination()
    arguments = sys.argv[1:]
    if os.name == "nt":  # no shell has expanded these; globs are left whole, for the commands
        arguments = [os.path.expandvars(os.path.expanduser(argument)) for argument in arguments]
    try:
        with failures_reported():  # for --help and --version
            app(arguments, prog_name="batten", windows_expand_args=False)
    except SystemExit as ending:
        if ending.code == 130:  # threads may still be inside a kernel, and exit would wait for them
            sys.stderr.flush()
            os._exit(130)
        raise
