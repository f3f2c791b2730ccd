"""The progress bar, on standard error."""

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from app.cli.outcome import printable
from benchd import Client, JobState, Report


def wait_with_progress(client: Client, report: Report) -> Report:
    """Draws only when the job moves: an animation would take CPU time from a measurement on this machine."""
    console = Console(stderr=True, markup=False, highlight=False, emoji=False)
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    ) as bar:
        task = bar.add_task(printable(report.name), total=1)

        def on_change(state: JobState) -> None:
            description = printable(f"{report.name}: {state.stage or state.status}")
            if not console.is_terminal and description != bar.tasks[task].description:
                console.print(description, soft_wrap=True)  # A CI log gets a line for each stage.
            bar.update(task, description=description, completed=state.progress, refresh=True)

        return client.wait(report.id, on_change)
