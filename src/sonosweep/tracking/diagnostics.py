"""What the user is told about a sweep that was tracked."""

from collections.abc import Iterator

import numpy as np

from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import transform_points
from sonosweep.core.runs import runs
from sonosweep.core.status import FrameStatus
from sonosweep.core.uncertainty import Z_95
from sonosweep.probe.model import SpeckleModel
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.evidence import Evidence
from sonosweep.tracking.noise_estimation import haste_sd
from sonosweep.tracking.options import Priors
from sonosweep.tracking.posterior import Posterior

MIRROR = Finding(
    FindingCode.MIRROR,
    "Speckle cannot tell forwards from backwards, so the result may be mirrored.",
    "Settle it with --direction or --reference.",
)
ASSUMED_PROBE = Finding(
    FindingCode.ASSUMED_PROBE,
    "The scale holds only for the calibration's own probe, focus and frequency, which the pictures "
    "cannot confirm.",
    "Give --length as well to check it.",
)
PUBLISHED = Finding(
    FindingCode.PUBLISHED_METHOD,
    "The published methods assume even speckle and one direction of travel, and count only the "
    "speckle's own scatter. On tissue their errors can be a hundred times what they state.",
    "Measure with the default method.",
)
_UNLIKE_SD, _NOTED_CHANCE = 0.04, 0.02
_HASTY_SD = 0.1
_BARELY = 0.2  # the usual correlation of neighbouring frames
_WIDEST_LENS_RATIO = 1.65  # few lenses make the curve's width vary more than this over depth
_NOTED_FAN_SD_DEG, _NOTED_SENSOR_SD_DEG = 4.0, 2.0
_MAX_NAMED = 8
_WORDS = {
    FrameStatus.TOO_FAST: ("are too far apart to measure", "Move the probe more slowly."),
    FrameStatus.NO_CONTACT: (
        "show no speckle",
        "Keep the whole probe on the skin, with enough gel.",
    ),
}


def posterior_findings(
    evidence: Evidence, posterior: Posterior, known: Priors
) -> Iterator[Finding]:
    """Doubts about the solution, about how well a calibration suits the sweep, and its course."""
    lead = posterior.graph.lead.motion
    if not posterior.converged:
        message = "The estimate of the poses did not settle: its evidence is contradictory."
        yield Finding(FindingCode.NOT_CONVERGED, message, "Check what you stated of the motion.")
    ends_mm = transform_points(posterior.poses[[0, -1]], [posterior.graph.centre_mm])
    found_mm = float(np.linalg.norm(ends_mm[1] - ends_mm[0]))
    if known.length_mm and abs(found_mm - known.length_mm) > max(
        2.5 * known.length_sd_mm, 0.05 * found_mm
    ):
        yield Finding(
            FindingCode.LENGTH_DISAGREES,
            f"Other evidence makes the sweep {found_mm:.1f} mm long, not {known.length_mm:g} mm.",
            "Check --length. It is that of the path of the picture's centre, not the probe's.",
        )
    elif (calibrated_mm := posterior.graph.calibrated_mm) is not None:
        yield Finding(
            FindingCode.LENGTH_DISAGREES,
            f"The calibration makes the sweep {calibrated_mm:.1f} mm long, not "
            f"{known.length_mm:g} mm. The length was trusted.",
            "Check it, and that the scanner's settings are those of the calibration.",
        )
    if (
        lead.calibrated
        and not known.is_crossed
        and lead.tissue.scale_sd > max(_UNLIKE_SD, 2 * lead.model.noise.bias_sd[5])
    ):
        message = "The speckle is unlike the calibration's, which makes the scale uncertain."
        advice = "Check the scanner's settings, and that the whole probe touches the skin."
        yield Finding(FindingCode.UNLIKE_CALIBRATION, message, advice)
    if not known.measures_scale and lead.calibrated and haste_sd(lead) > _HASTY_SD:
        message = (
            "The probe moved faster than its calibration measures well, so the scale is unsure."
        )
        advice = (
            f"Sweep at under {lead.model.curve.safe_step_mm():.2f} mm a frame, or give --length."
        )
        yield Finding(FindingCode.BARELY_MEASURABLE, message, advice)
    elif lead.measured.usual_closeness < _BARELY:
        message = "Neighbouring frames share so little speckle that their steps are barely known."
        yield Finding(FindingCode.BARELY_MEASURABLE, message, "Move the probe more slowly.")
    if not lead.travels:
        message = "The probe hardly travelled, and noise may account for what was found."
        yield Finding(FindingCode.NO_TRAVEL, message, "Move the probe across its plane.")
    if known.forward is not None and posterior.graph.forward is None:
        message = "The sweep ends close to where it began, so --direction cannot settle its mirror."
        advice = "Keep one pass with --frames, or use --reference."
        yield Finding(FindingCode.DIRECTION_UNUSED, message, advice)
    yield from _tilt_findings(posterior, known)
    yield from _course_findings(evidence)


def _tilt_findings(posterior: Posterior, known: Priors) -> Iterator[Finding]:
    sd_deg, graph = posterior.fan_sd_deg, posterior.graph
    open_by = f"the fan may be off by {Z_95 * sd_deg:.0f} degrees"
    if known.fan_deg is not None and abs(posterior.fan_deg - known.fan_deg) > 3 * known.fan_sd_deg:
        message = (
            f"The evidence makes the fan {posterior.fan_deg:.0f} degrees, not {known.fan_deg:g}."
        )
        yield Finding(FindingCode.FAN_DISAGREES, message, "Check --fan, and its sign.")
    if known.sensor is None:
        if known.fan_deg is None and (
            sd_deg > _NOTED_FAN_SD_DEG or not (graph.lead.motion.calibrated or known.seen_scale)
        ):
            message = f"The pictures show little of a steady tilt, so {open_by}."
            advice = "The uncertainty allows for that. If you know the angle, give --fan DEG."
            yield Finding(FindingCode.LEVEL, message, advice)
    elif sd_deg > _NOTED_SENSOR_SD_DEG:
        message = f"The log's clock, its drift or the direction of travel is open, so {open_by}."
        advice = "Give --direction, and cut the log to the time of the clip."
        yield Finding(FindingCode.UNSURE_SENSOR, message, advice)
    if known.sensor and not graph.sensor_confirmed:
        message = "The pictures show too little turning to confirm the orientation log."
        advice = "Check that it is this clip's, and --sensor-axes."
        yield Finding(FindingCode.UNSURE_SENSOR, message, advice)


def _course_findings(evidence: Evidence) -> Iterator[Finding]:
    numbers = evidence.lead.measured.numbers
    for revisit in evidence.loops.revisits[:_MAX_NAMED]:
        (a, b), (c, d) = (sorted(numbers[ends[[0, -1]]].tolist()) for ends in revisit.pairs.T)
        message = f"Frames {c} to {d} pass over frames {a} to {b} again, and were joined to them."
        yield Finding(FindingCode.REVISIT, message, frames=(c, d))
    if len(doubtful := np.flatnonzero(evidence.reversed_chance > _NOTED_CHANCE)):
        first, last = sorted(numbers[doubtful[[0, -1]] + 1].tolist())
        message = f"It is not clear whether the probe turned back near frame {first}."
        advice = "Sweep in one direction, without stopping."
        yield Finding(FindingCode.POSSIBLE_REVERSAL, message, advice, (first, last))


def looks_fanned(model: SpeckleModel) -> bool:
    """Whether a curve that was learned with no known tilt varies more than a lens can make it."""
    top, bottom = model.curve.half_width_mm(np.quantile(model.curve.depths_mm, [0.1, 0.9]))
    return bool(max(top / bottom, bottom / top) > _WIDEST_LENS_RATIO)


def replay_findings(prepared: PreparedSweep) -> list[Finding]:
    """Name the frames that play a loop again."""
    again = np.flatnonzero(prepared.originals < np.maximum.accumulate(prepared.originals))
    if not len(again):
        return []
    message = f"From frame {again[0]} on, the clip plays earlier frames again. They count once."
    first, last = prepared.numbers[[0, -1]]
    message += f" The sweep, and so its length, runs from frame {first} to frame {last}."
    return [Finding(FindingCode.REPLAYED, message, frames=(int(again[0]), int(again[-1])))]


def gap_findings(status: tuple[str, ...]) -> tuple[Finding, ...]:
    """Name the stretches that were bridged."""
    findings, fresh = [], np.flatnonzero(np.array(status) != FrameStatus.REPEATED).tolist()
    for word, (what, advice) in _WORDS.items():
        spans = [(fresh[a], fresh[b - 1]) for a, b in runs(np.array(status)[fresh] == word)]
        for first, last in spans[:_MAX_NAMED]:
            message = (
                f"Frames {first} to {last} {what}, so their motion and its direction are a guess."
            )
            findings.append(Finding(word, message, advice, (first, last)))
        if rest := spans[_MAX_NAMED:]:
            message = f"{len(rest)} more stretches are a guess too; poses.csv marks them as {word}."
            findings.append(Finding(word, message, advice, (rest[0][0], rest[-1][1])))
    return tuple(findings)
