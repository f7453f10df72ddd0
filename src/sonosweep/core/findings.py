"""What the user should know about a result."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from enum import auto
from typing import Any

from sonosweep.core.spelling import Wording, with_flags
from sonosweep.core.status import Word


class FindingCode(Word):
    """The stable word for each kind of finding: its name in lower case.

    Examples
    --------
    >>> FindingCode.NOT_PLACED == "not_placed"
    True
    """

    # Reading
    BAD_TIMES = auto()
    MISSING_FRAMES = auto()
    NO_REFERENCE = auto()
    PIXEL_ASPECT = auto()
    SPACING_FROM_DEPTH = auto()
    SPACING_REPLACED = auto()
    STRAY_PICTURES = auto()
    UNTRUSTED_SPACING = auto()

    # Supplied poses
    DETAILS_NOT_USED = auto()
    MATCHED_BY_TIME = auto()
    NO_POSE = auto()

    # Calibrating
    POOR_CALIBRATION = auto()
    UNTRIED_CALIBRATION = auto()

    # Tracking
    ASSUMED_PROBE = auto()
    BARELY_MEASURABLE = auto()
    DIRECTION_UNUSED = auto()
    FAN_DISAGREES = auto()
    LENGTH_DISAGREES = auto()
    LEVEL = auto()
    MIRROR = auto()
    NO_CONTACT = auto()
    NO_TRAVEL = auto()
    NOT_CROSSED = auto()
    NOT_CONVERGED = auto()
    POSSIBLE_FAN = auto()
    POSSIBLE_REVERSAL = auto()
    PUBLISHED_METHOD = auto()
    REPLAYED = auto()
    REVISIT = auto()
    TOO_FAST = auto()
    UNCERTAIN_POSES = auto()
    UNLIKE_CALIBRATION = auto()
    UNMEASURED_FRAMES = auto()
    UNSURE_SENSOR = auto()

    # Placing in a reference
    NOT_PLACED = auto()
    PARTLY_IN_REFERENCE = auto()
    POOR_REFERENCE = auto()
    REFERENCE_DISAGREES = auto()
    UNCERTAIN_REFERENCE = auto()

    # Volumes and measurements
    AT_EDGE = auto()
    BRANCHING = auto()
    CUT_OFF = auto()
    HIDDEN_AS_TEXT = auto()
    NARROWEST_AT_END = auto()
    LEAKS = auto()
    NO_POSE_ERROR = auto()
    NOT_A_TUBE = auto()
    OPEN_END = auto()
    OUTLINES_FAR_APART = auto()
    OUTLINES_LEFT_OUT = auto()
    POOR_SWEEP = auto()
    SEPARATE_PIECES = auto()
    SMALL_OUTLINE = auto()
    SWEEPS_DISAGREE = auto()
    UNCLEAR_EDGE = auto()
    UNSCANNED = auto()
    UNSCANNED_GAP = auto()
    VOLUME_NOT_CHECKED = auto()

    # Locating and scoring
    AMBIGUOUS = auto()
    BETTER_ELSEWHERE = auto()
    FRAMES_LEFT_OUT = auto()
    MIRROR_IS_NEARER = auto()
    MIRRORED = auto()
    MISSED = auto()
    NOT_FOUND = auto()
    PART_TOO_LARGE = auto()
    PARTIAL_OVERLAP = auto()
    STRETCHED = auto()

    # Streams
    ENDS_LEFT_OUT = auto()
    RECORDING_FULL = auto()
    SOURCE_LOST = auto()
    STREAM_GAP = auto()

    # Batches
    STILLS = auto()
    UNUSED_COLUMNS = auto()
    UNUSED_ROWS = auto()


@dataclass(frozen=True, slots=True)
class Finding:
    """Something that the user should know about a result.

    Parameters
    ----------
    code
        A stable word for programs: a `FindingCode`, unless another version wrote it.
    message
        What was found.
    advice
        What to do. In Python it names keywords, and in files and on the command line, flags.
    frames
        The first and last frame concerned, or None for the whole sweep.

    Examples
    --------
    >>> print(Finding("mirror", "The sweep may be mirrored.", "Settle it with --direction."))
    The sweep may be mirrored. Settle it with direction=.
    """

    code: FindingCode | str
    message: str
    advice: str = ""
    frames: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", Wording(self.message))
        object.__setattr__(self, "advice", Wording(self.advice))
        with suppress(ValueError):  # a file of another version may hold other codes
            object.__setattr__(self, "code", FindingCode(self.code))

    def __str__(self) -> str:
        return Wording(f"{with_flags(self.message)} {with_flags(self.advice)}".strip())

    def stored(self) -> dict[str, Any]:
        """The finding as files hold it, which name the command line's flags."""
        return dict(with_flags(asdict(self)))


def of_sweep(findings: Iterable[Finding], index: int, sweeps: int) -> list[Finding]:
    """The findings, each led by the number of its sweep if there are several."""
    return led_by(f"Sweep {index + 1}", findings) if sweeps > 1 else list(findings)


def led_by(subject: str, findings: Iterable[Finding]) -> list[Finding]:
    """The findings, each led by what it is about."""
    return [replace(each, message=f"{subject}: {with_flags(each.message)}") for each in findings]


def select_findings(findings: Iterable[Finding], rows: Sequence[int]) -> tuple[Finding, ...]:
    """The findings that concern some rising frames, with the frames counted anew."""
    kept = []
    for finding in findings:
        if finding.frames is None:
            kept.append(finding)
            continue
        start, stop = bisect_left(rows, finding.frames[0]), bisect_right(rows, finding.frames[1])
        if start < stop:
            kept.append(replace(finding, frames=(start, stop - 1)))
    return tuple(kept)
