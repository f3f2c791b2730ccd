"""The `benchd` command.

Modules of the service are imported inside the commands that need them, so that the client commands
start quickly and work on systems where the service does not.
"""

import sys
from typing import Annotated

import typer

import benchd
from app.cli import (
    agent,
    compare,
    costs,
    database,
    demo,
    imports,
    machines,
    phone,
    rank,
    report,
    run,
    serve,
    tokens,
)
from app.cli.outcome import ExitCode, complain, exit_code_for
from app.errors import ServiceError

cli = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
for command in (
    serve.serve,
    agent.agent,
    phone.phone,
    run.run,
    compare.compare,
    costs.calibrate,
    costs.predict,
    rank.rank,
    report.report,
    demo.demo,
    demo.samples,
):
    cli.command()(command)
cli.command("import")(imports.import_files)
cli.add_typer(machines.cli, name="machines")
cli.add_typer(tokens.cli, name="token")
cli.add_typer(database.cli, name="db")


def _print_version(asked: bool) -> None:
    if asked:
        print(benchd.__version__)
        raise typer.Exit


@cli.callback()
def options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Benchmarks on-device ML models.

    Exit codes: 0 passed; 1 regression or budget missed; 2 bad input; 3 job failed or server unreachable; 4 no verdict.
    """


def main() -> None:
    try:
        cli()
    except (benchd.BenchdError, ServiceError, OSError) as error:
        complain(str(error))
        sys.exit(exit_code_for(error))
    except Exception:
        # Python's own status for a crash is 1, which CI would read as a missed budget.
        sys.excepthook(*sys.exc_info())
        sys.exit(ExitCode.FAILED)
