"""Starts benchd's processes with benchd's own `app` package, even if a user's `app` comes first on the path.

It imports only the standard library, so that it can also report a broken installation.
"""

import contextlib
import sys
import traceback
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path

# The command's own list of exit codes may be what cannot be imported.
_FAILED, _INTERRUPTED = 3, 130


class _OwnApp:
    """Finds `app` beside this file. All other imports follow `sys.path` as the user has set it."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, [str(Path(__file__).parent)]) if name == "app" else None


def _use_own_app() -> None:
    sys.meta_path.insert(0, _OwnApp)
    # A `sitecustomize` module may have imported the user's package already.
    for name in [name for name in sys.modules if name.partition(".")[0] == "app"]:
        del sys.modules[name]


def main() -> None:
    """The `benchd` command."""
    try:
        _use_own_app()
        from app.cli.main import main as run_command
    except KeyboardInterrupt:
        sys.exit(_INTERRUPTED)
    except BaseException:
        # Python's own status for a crash is 1, which CI would read as a missed budget.
        with contextlib.suppress(OSError):
            traceback.print_exc()
            print(
                "benchd: cannot start; reinstall it, or take off PYTHONPATH what hides a package that it needs",
                file=sys.stderr,
            )
        sys.exit(_FAILED)
    run_command()


def fork_server() -> None:
    _use_own_app()
    from app.engine.forkserver import main as serve

    serve()
