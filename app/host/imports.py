"""Imports modules before a child needs them, so that no import falls into a timed span."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Iterable


def preload(modules: Iterable[str]) -> None:
    for module in (each for each in modules if each not in sys.modules):
        gc.disable()  # Imports make little garbage.
        # The call that needs the module gets the same error, and reports it.
        with contextlib.suppress(Exception):
            importlib.import_module(module)
        gc.freeze()
        gc.enable()
