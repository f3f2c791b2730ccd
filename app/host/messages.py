"""What a process and its child say to each other."""

import pkgutil
from dataclasses import dataclass
from typing import Any


class Entry:
    """A call for a child to make, given by name so that the server need not import its module."""

    def __init__(self, name: str, *arguments: object, preload: tuple[str, ...] | None = None) -> None:
        """With `preload`, the child has imported these modules and no other runtime's. With None, any will do."""
        self.preload = preload
        self._name = name
        self._arguments = arguments

    def __call__(self, parent: object) -> Any:
        return pkgutil.resolve_name(self._name)(parent, *self._arguments)


@dataclass(frozen=True)
class Progress:
    fraction: float
    stage: str
    """Completes the sentence "The job is …"."""
    advice: str = ""
    """What to try if the job runs out of time in this stage."""


@dataclass(frozen=True)
class KeepTo:
    """The CPUs that are not being measured, for the server to move to."""

    cpus: frozenset[int]


@dataclass(frozen=True)
class Returned:
    """A child's last message if its call returns. If the call raises, the child sends the ServiceError."""

    value: Any
