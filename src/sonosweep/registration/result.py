"""The answer of a search."""

from dataclasses import dataclass
from typing import Literal

from sonosweep.core.arrays import Floats
from sonosweep.core.display import Displayed
from sonosweep.core.findings import Finding
from sonosweep.core.image import Image
from sonosweep.registration.modality import Modality

Verdict = Literal["found", "ambiguous", "not_found"]


@dataclass(frozen=True, kw_only=True, eq=False)
class Rival:
    """Another place for the part; `distance_mm` is its RMS distance from the best one."""

    matrix: Floats
    score: float
    overlap: float
    distance_mm: float


@dataclass(frozen=True, kw_only=True, eq=False)
class Generation:
    """The points of one round of the random search, best first.

    `shifts_mm` moves the part's centroid and `turns_deg` are rotation vectors: both (points, 3).
    """

    shifts_mm: Floats
    turns_deg: Floats
    similarities: Floats


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Location(Displayed):
    """Where a part lies in a full image, as `locate` returns it.

    Parameters
    ----------
    matrix : ndarray, shape (3, 3) or (4, 4)
        Maps the part's points to the full image's, in LPS millimetres: 3 x 3 between two pictures,
        else 4 x 4, with a picture lying in z = 0. It is rigid unless another `motion` was
        asked for. Trust it only if `verdict` is "found".
    verdict : {"found", "ambiguous", "not_found"}
        Whether one place fits clearly best, several fit well, or none stands out.
    score : float
        The share of the part's local contrast that the full image explains.
    overlap : float
        The share of the part that lies on known values.
    modality : {"same", "different"}
        The measure that gave the scores.
    rivals : tuple of Rival
        The next best distinct places, best first.
    findings : tuple of Finding
        The cause of any other verdict than "found", and other cautions.
    history : tuple of Generation
        The rounds of the random search; empty for the default search.
    images : tuple of Image, optional
        The part and the full image, for `plot`.

    Examples
    --------
    >>> import numpy as np
    >>> Location(matrix=np.eye(3), verdict="found", score=0.97, overlap=1.0, modality="same")
    <Location: found, score 0.97>
    """

    matrix: Floats
    verdict: Verdict
    score: float
    overlap: float
    modality: Modality
    rivals: tuple[Rival, ...] = ()
    findings: tuple[Finding, ...] = ()
    history: tuple[Generation, ...] = ()
    images: tuple[Image, Image] | None = None

    def _brief(self) -> str:
        return f"{self.verdict}, score {self.score:.2f}"

    def _rows(self) -> list[tuple[str, str]]:
        rows = [("Score", f"{self.score:.2f}"), ("Overlap", f"{self.overlap:.0%}")]
        return rows + [("Next best", f"{rival.score:.2f}") for rival in self.rivals[:1]]
