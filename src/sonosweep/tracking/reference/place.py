"""Places a sweep in a reference volume, and corrects its poses by what the two share."""

from dataclasses import replace

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.geometry import transform_points
from sonosweep.core.image import Image
from sonosweep.core.status import Placement
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.registration.images.resampling import SampledImage
from sonosweep.registration.inputs import MIN_SIDE, as_grid, looks_unscanned
from sonosweep.registration.modality import Modality
from sonosweep.registration.search.global_search import Outcome
from sonosweep.registration.similarity import LocalSimilarity
from sonosweep.tracking.reference.fit import Candidate, Fitter, near
from sonosweep.tracking.reference.matches import Blocks, compounded
from sonosweep.tracking.reference.problem import SweepProblem
from sonosweep.tracking.reference.refine import BentFits
from sonosweep.tracking.reference.search import find_sweep
from sonosweep.volume.grid import pixel_mm
from sonosweep.volume.uncertainty import VolumeUncertainty

_LEVELS = (1 / 4, 1 / 6, 1 / 9)  # shares of the search's step
_SAMPLES = 150_000
_STILL_ALIKE = 0.7  # of the first scale's score; on finer scales than that, speckle misleads
_MOSTLY_INSIDE = 0.6
_DISAGREEING_SD = 3.0
_OUTDATED = (
    FindingCode.ASSUMED_PROBE,
    FindingCode.DIRECTION_UNUSED,
    FindingCode.LEVEL,
    FindingCode.POSSIBLE_FAN,
    FindingCode.UNSURE_SENSOR,
    FindingCode.PARTLY_IN_REFERENCE,
    FindingCode.NOT_PLACED,
)


def as_reference(image: Image) -> SampledImage:
    """A volume as the search takes it, or the reason why it is none."""
    if image.array.ndim != 3 or min(image.array.shape) < MIN_SIDE:
        size = " x ".join(map(str, image.array.shape[::-1]))
        raise InputError(
            f"The reference is {size} pixels, and so no volume.",
            hint=f"Give an MRI, CT or ultrasound volume of at least {MIN_SIDE} slices.",
        )
    return as_grid(image, None, "the reference", zero_is_unknown=looks_unscanned(image))


def anchor(scan: TrackedSweep, reference: SampledImage, inherited: VolumeUncertainty) -> Trajectory:
    """The poses in the reference's space, or as they were with a finding that says why not."""
    own, sweep = scan.trajectory, SweepProblem(scan, reference)
    basis, outcome = sweep.basis, find_sweep(sweep)
    if outcome.verdict != "found":
        cause, advice = _refusal(outcome)
        message = f"The sweep was NOT placed in the reference: {cause}. It stays in its own space."
        findings = (Finding(FindingCode.NOT_PLACED, message, advice), *own.findings)
        return replace(own, findings=findings, reference=Placement.NOT_PLACED)

    fitter, candidate = _polished(sweep, outcome.fits.allowed[0].candidate, outcome.modality)
    poses, uncertainty = basis.poses(candidate.coefficients), own.uncertainty
    if uncertainty is not None:
        uncertainty = basis.uncertainty(
            poses, fitter.covariance_root(candidate), uncertainty, scan.region
        )
    poses = candidate.placement @ poses
    if candidate.mirrored:  # frames are flat, so reflecting each in its own plane moves no pixel
        poses, uncertainty = poses * [1, 1, -1, 1], uncertainty and uncertainty.mirrored()
    placed = replace(
        own,
        poses=poses,
        uncertainty=uncertainty,
        mirror_settled=own.mirror_settled or inherited.mirror_settled,
        reference=Placement.PLACED,
    )
    outdated = (*_OUTDATED, *[FindingCode.MIRROR] * placed.mirror_settled)
    kept = [finding for finding in own.findings if finding.code not in outdated]
    placed = inherited.passed_to(replace(placed, findings=tuple(kept)), scan.region)
    if placed.uncertainty is not None:
        share = (placed.length_sd_mm or 0.0) / max(placed.length_mm, 1e-6)
        placed = replace(placed, uncertainty=replace(placed.uncertainty, scale_sd=share))
    overlap = fitter.score(candidate).overlaps[0]
    return replace(placed, findings=(*placed.findings, *_findings(own, placed, overlap)))


def _refusal(outcome: Outcome[BentFits]) -> tuple[str, str]:
    """Why the sweep was not placed, and what to do."""
    if outcome.mirrored:
        advice = "Check --direction or the poses, and whether the clip or the reference is flipped."
        return "its mirror image fits better than it does", advice
    if outcome.verdict == "not_found":
        advice = "Check both pixel sizes, and that the reference shows the same anatomy."
        return "no place fits clearly", advice
    if len({place.candidate.mirrored for place in outcome.fits.allowed[:2]}) == 2:
        return "its mirror image fits nearly as well", "Give --direction."
    advice = "Crop the reference to the organ, or scan more of it."
    return "it fits nearly as well in more than one place", advice


def _polished(
    sweep: SweepProblem, candidate: Candidate, modality: Modality
) -> tuple[Fitter, Candidate]:
    """Fit on finer and finer scales, for as long as the two images stay alike."""
    scan, basis, reference = sweep.scan, sweep.basis, sweep.reference.grid
    finest_mm = max(reference.voxel_mm, 2 * pixel_mm(scan.region))
    scales_mm = sorted({max(share * sweep.step_mm, finest_mm) for share in _LEVELS}, reverse=True)
    fits: list[tuple[Fitter, Candidate]] = []
    for scale_mm in (*scales_mm, scales_mm[-1])[: max(len(scales_mm), 2)]:
        poses = basis.poses(candidate.coefficients)
        outline = transform_points(poses, scan.region.points_mm[::4])
        cut = near(reference, candidate, outline, 2 * sweep.step_mm).coarsened(scale_mm)
        similarity = LocalSimilarity.of(cut, scale_mm, modality)
        voxel_mm = scale_mm if cut.blur_mm == 0 else scale_mm / 2
        samples = similarity.sample(compounded(scan, poses, voxel_mm).coarsened(scale_mm), _SAMPLES)
        fitter = Fitter(basis, Blocks.of(scan, poses, samples), similarity, basis.prior_sd())
        if fits and _score(fitter, candidate) < _STILL_ALIKE * _score(*fits[0]):
            break
        candidate = fitter.refine(candidate, 8)
        fits.append((fitter, candidate))
    fitter = fits[-1][0].calibrated(candidate)
    return fitter, fitter.refine(candidate, 10)


def _score(fitter: Fitter, candidate: Candidate) -> float:
    return float(fitter.score(candidate).scores[0])


def _findings(own: Trajectory, placed: Trajectory, overlap: float) -> list[Finding]:
    findings = []
    if overlap < _MOSTLY_INSIDE:
        message = f"Only {overlap:.0%} of the sweep lies in the reference."
        advice = "The rest is placed by the sweep's own poses, and less well."
        findings.append(Finding(FindingCode.PARTLY_IN_REFERENCE, message, advice))
    if own.length_sd_mm is not None and placed.length_sd_mm is not None:
        allowed_mm = _DISAGREEING_SD * np.hypot(own.length_sd_mm, placed.length_sd_mm)
        if abs(placed.length_mm - own.length_mm) > allowed_mm:
            message = (
                f"The reference makes the sweep {placed.length_mm:.1f} mm long, not "
                f"{own.length_mm:.1f} mm. The reference was trusted."
            )
            advice = "Check the length or the calibration, and the reference's voxel size."
            findings.append(Finding(FindingCode.REFERENCE_DISAGREES, message, advice))
    return findings
