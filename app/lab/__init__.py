"""A lab: what its servers and agents say to each other, and the servers' part in it."""

import importlib.util

from app.errors import SetupError


def require_temporal() -> None:
    if not importlib.util.find_spec("temporalio"):
        raise SetupError("missing_extra", "a lab needs the `lab` extra: pip install '.[lab]'")
