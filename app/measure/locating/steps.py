"""A graph as the steps that a float model and its quantised twin have in common."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from app.models.graph import Graph, Node, Role


@dataclass(eq=False)
class Step:
    """An input of the model or one result of an operator, together with the conversions that follow it."""

    node: Node | None
    """For an input, the operator that converts it, if there is one."""
    kind: str
    role: Role
    sources: list["Step"]
    weights: int = 0
    tensor: int | None = None
    """Where its values can be read, after the conversions."""
    names: set[str] = field(default_factory=set)
    readers: list["Step"] = field(default_factory=list)
    is_output: bool = False
    future: int = 0
    """A hash of all that is done with it later. It tells siblings apart, such as a query and a key."""

    def tail(self) -> list["Step"]:
        """The steps after it that a converter may fold into it."""
        found = [self]
        while not found[-1].is_output and len(found[-1].readers) == 1:
            reader = found[-1].readers[0]
            if not reader.is_foldable:
                break
            found.append(reader)
        return found[1:]

    @property
    def is_foldable(self) -> bool:
        return self.role in (Role.FOLDS, Role.CLAMPS) and len(self.sources) == 1


class Steps:
    """Constants and the arithmetic on shapes make no steps."""

    def __init__(self, graph: Graph, *, joins_clamps: bool) -> None:
        """`joins_clamps` takes a ReLU as a conversion, for a twin that may have a quantised range in its place."""
        self.graph, self._joins_clamps = graph, joins_clamps
        self._readers = defaultdict[int, list[Node]](list)
        for node in graph.nodes:
            for tensor in set(node.inputs) if node.role != Role.MEASURES else ():
                self._readers[tensor].append(node)
        self._by_tensor: dict[int, Step] = {}
        self._joined: set[int] = set()
        self.inputs = [self._begun(Step(None, "input", Role.COMPUTES, []), tensor) for tensor in graph.inputs]
        self.computed = list(self._computed())
        for tensor in self._by_tensor.keys() & set(graph.outputs):
            self._by_tensor[tensor].is_output = True
        for step in reversed(self.computed):
            uses = sorted((reader.sources.index(step), reader.future) for reader in step.readers)
            step.future = hash((step.kind, step.weights, *uses))

    def _computed(self) -> Iterator[Step]:
        weights, from_shapes = dict(self.graph.weights), set[int]()
        for node in self.graph.nodes:
            sources = [self._by_tensor[tensor] for tensor in node.inputs if tensor in self._by_tensor]
            counts = [weights.get(tensor, 0) for tensor in node.inputs]
            follows_shapes = not from_shapes.isdisjoint(node.inputs)
            converts = node.role == Role.CONVERTS or node.index in self._joined
            if node.role == Role.MEASURES:
                from_shapes.update(node.outputs)
            elif sources and converts:
                self._by_tensor[node.outputs[0]] = sources[0]
            # A table of positions is read without any input's values, and so is a model's state.
            elif sources or (follows_shapes and any(counts)) or node.kind == "READ_VARIABLE":
                for port, tensor in enumerate(node.outputs):
                    step = Step(node, f"{node.kind}:{port}", node.role, sources, 0 if port else sum(counts))
                    for source in dict.fromkeys(sources):
                        source.readers.append(step)
                    yield self._begun(step, tensor)
            elif follows_shapes:
                from_shapes.update(node.outputs)
            elif counts:
                weights |= dict.fromkeys(node.outputs, counts[0] if converts else max(counts))

    def _begun(self, step: Step, tensor: int) -> Step:
        """Follows the conversions for as long as nothing else reads the values."""
        self._by_tensor[tensor], has_forked = step, False
        while True:
            step.names |= {self.graph.names[tensor]} - {""}
            if tensor not in self.graph.unreadable:
                step.tensor = tensor
            readers = self._readers[tensor]
            has_forked |= len(readers) > 1
            joined = (
                {Role.CONVERTS, Role.CLAMPS} if self._joins_clamps and not has_forked else {Role.CONVERTS}
            )
            if (
                not readers
                or tensor in self.graph.outputs
                or any(each.role not in joined for each in readers)
            ):
                return step
            self._joined.add(readers[0].index)
            step.node, tensor = step.node or readers[0], readers[0].outputs[0]
