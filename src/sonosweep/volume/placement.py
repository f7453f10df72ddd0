"""How a trajectory records whether it lies in a reference volume's space."""

from typing import Literal

from sonosweep.core.trajectory import Trajectory

NOT_PLACED = "not_placed"  # the code of the finding that says why not
_SUFFIX = "+reference"


def placed_method(method: str) -> str:
    """The name of a method whose poses were then placed in a reference."""
    return method.removesuffix(_SUFFIX) + _SUFFIX


def placement(trajectory: Trajectory) -> Literal["placed", "not_placed"] | None:
    """What came of placing the poses in a reference, or None if that was never asked for."""
    if any(finding.code == NOT_PLACED for finding in trajectory.findings):
        return "not_placed"
    return "placed" if trajectory.method.endswith(_SUFFIX) else None
