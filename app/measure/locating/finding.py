"""What a search gives."""

from collections.abc import Sequence
from typing import NamedTuple

from app.errors import RunError
from app.models.graph import Node
from app.wording import listing
from benchd import Notice
from benchd.quality import Divergence

SAME_MODEL = "give the float model that this one was made from as `check.reference`"


class Finding(NamedTuple):
    divergence: Divergence | None = None
    notes: Sequence[str] = ()
    warnings: Sequence[Notice] = ()


def unlocated(why: str) -> RunError:
    return RunError("not_located", why)


def named(nodes: Sequence[Node]) -> str:
    names = listing([f"{node.index} ({node.type} {node.name!r})" for node in nodes])
    return f"operator {names}" if len(nodes) == 1 else f"the operators {names}"
