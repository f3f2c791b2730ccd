import ast
import inspect
import os
import subprocess
import sys
import zipfile

import pytest

import benchd
from tests.support import models
from tests.support.packages import build
from tests.support.programs import ROOT, free_port
from tests.support.server import IS_PORTABLE


@pytest.mark.slow
@pytest.mark.newest
def test_the_wheel_runs_a_job_beside_a_users_own_app(new_server, tmp_path):
    with zipfile.ZipFile(build(ROOT, "wheel", tmp_path)) as wheel:
        wheel.extractall(tmp_path / "site")
    place = new_server(start=False)
    (place.folder / "app.py").write_text("raise SystemExit('the user\\'s app.py ran')")
    (place.folder / "m.tflite").write_bytes(models.add())
    path = os.pathsep.join([str(place.folder), str(tmp_path / "site")])
    done = place.command("run", "m.tflite", "--iterations", 3, PYTHONPATH=path, PYTHONDONTWRITEBYTECODE="")
    assert done.returncode == 0, done.stderr
    assert "Dashboard: http://127.0.0.1:8000/#/reports/" in done.stderr
    assert any((tmp_path / "site" / "app").rglob("__pycache__/runner.*")), "it used the wheel"


@pytest.mark.slow
@pytest.mark.newest
def test_a_users_app_package_gives_way_and_the_rest_of_pythonpath_still_counts(new_server):
    place = new_server(start=False)
    (place.folder / "app").mkdir()
    (place.folder / "app" / "__init__.py").write_text("")
    (place.folder / "sitecustomize.py").write_text(
        "import app; print('customized', file=open('starts', 'a'))"
    )
    (place.folder / "m.tflite").write_bytes(models.add())
    done = place.command("run", "m.tflite", "--iterations", 3, PYTHONPATH=str(place.folder))
    assert done.returncode == 0, done.stderr
    starts = (place.folder / "starts").read_text().count("customized")
    assert starts > 2 if IS_PORTABLE else starts == 2, "the command, and the fork server or each process"


def test_db_upgrade_builds_the_schema_and_may_be_repeated(new_server, database_url):
    place = new_server(start=False, database_url=database_url)
    assert ["up to date" in place.command("db", "upgrade").stdout for _ in range(2)] == [True, True]


def test_commands_on_the_database_name_it_and_prune_makes_none(new_server):
    place = new_server(start=False)
    assert "there is no database" in place.command("db", "prune").stderr
    made = place.command("token", "create", "ci", "--scope", "read", BENCHD_URL="http://127.0.0.1:1")
    assert (made.returncode, "benchd.db" in made.stderr, len(made.stdout.split())) == (0, True, 1)


@pytest.mark.parametrize(
    ("setting", "value", "said"),
    [
        ("BENCHD_MAX_ITERATIONS", "many", "BENCHD_MAX_ITERATIONS"),
        ("BENCHD_DATABASE_URL", "mysql://u:hunter2@localhost/db", "must read postgresql://"),
        (
            "BENCHD_DATABASE_URL",
            f"postgresql://u:hunter2@127.0.0.1:{free_port()}/db",
            "cannot open the database",
        ),
        ("BENCHD_DATA_DIR", f"{os.devnull}/data", "set BENCHD_DATA_DIR"),
        ("BENCHD_LOCK_FILE", f"{os.devnull}/lock", "set BENCHD_LOCK_FILE"),
        ("BENCHD_LOCK_FILE", "~no-such-user/lock", "~no-such-user is no user's home"),
    ],
    ids=["number", "driver", "database", "data", "lock", "home"],
)
def test_a_bad_setting_stops_the_start_with_its_name(new_server, setting, value, said):
    done = new_server(start=False).command("serve", "--port", 0, **{setting: value})
    assert done.returncode == 2
    assert said in done.stderr
    assert "Traceback" not in done.stderr
    assert "hunter2" not in done.stderr


def test_a_port_in_use_is_named(sqlite_server):
    assert (
        "choose another --host or --port"
        in sqlite_server.command("serve", "--port", sqlite_server.port).stderr
    )


def modules_after(code):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_the_help_and_the_recorder_import_no_job_type():
    code = "import app.cli.main as cli, benchd; cli.exit_status(cli.command_line([])); benchd.Recorder"
    assert {"benchd.recorder", "typer.rich_utils", "pydantic", "httpx"} & modules_after(code) == {
        "benchd.recorder",
        "typer.rich_utils",
    }


def test_the_package_gives_each_name_that_type_checkers_see_and_its_modules():
    imports = [each for each in ast.walk(ast.parse(inspect.getsource(benchd))) if isinstance(each, ast.alias)]
    assert sorted(each.asname for each in imports if each.asname) == benchd.__all__
    code = "from benchd import *; import benchd; benchd.plots.Timeline; assert not hasattr(benchd, 'nothing')"
    assert "benchd.client" in modules_after(code)


def test_the_client_commands_import_nothing_of_the_service():
    loaded = modules_after("import app.cli.main; app.cli.main.command_line()")
    assert not {"fastapi", "sqlalchemy", "ai_edge_litert", "app.kinds", "app.store"} & loaded
