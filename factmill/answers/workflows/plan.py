"""A plan: what the executor runs."""

from dataclasses import dataclass

from factmill.answers.workflows.definition import Workflow


@dataclass(frozen=True)
class Plan:
    """A valid workflow, with a fixed order for its nodes."""

    workflow: Workflow
    order: tuple[str, ...]
    """Each node comes after its dependencies, and otherwise as the definition has them."""

    @classmethod
    def of(cls, workflow: Workflow) -> "Plan":
        """Order the nodes of a workflow that is known to be valid."""
        order: list[str] = []
        while len(order) < len(workflow.nodes):
            waiting = {name: node for name, node in workflow.nodes.items() if name not in order}
            ready = [name for name, node in waiting.items() if waiting.keys().isdisjoint(node.depends_on)]
            order.append(ready[0])
        return cls(workflow, tuple(order))

    @property
    def name(self) -> str:
        return f"{self.workflow.name}@{self.workflow.version}"

    @property
    def outputs(self) -> list[str]:
        """The synthesize nodes that no other builds on. Their texts make the report, in the definition's order."""
        nodes = self.workflow.nodes
        used = {dependency for node in nodes.values() for dependency in node.depends_on}
        return [name for name, node in nodes.items() if node.type == "synthesize" and name not in used]
