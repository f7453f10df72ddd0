"""One sweep before its graph is solved, and its trajectory afterwards."""

from dataclasses import dataclass, replace

from sonosweep.core.fingerprint import Fingerprint
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import Trajectory
from sonosweep.probe.probe import Probe
from sonosweep.speckle.prepared import PreparedSweep
from sonosweep.tracking.diagnostics import (
    ASSUMED_PROBE,
    MIRROR,
    gap_findings,
    posterior_findings,
    replay_findings,
)
from sonosweep.tracking.evidence import Evidence, gather_evidence
from sonosweep.tracking.node_poses import Origin, by_frame
from sonosweep.tracking.options import Priors, TrackingOptions
from sonosweep.tracking.posterior import Posterior
from sonosweep.tracking.sensor import SensorRecord


@dataclass(frozen=True, eq=False)
class MeasuredSweep:
    """What a sweep's pixels say of its motion, and what is `known` besides."""

    prepared: PreparedSweep
    probe: Probe | None
    evidence: Evidence
    known: Priors

    @classmethod
    def of(cls, prepared: PreparedSweep, options: TrackingOptions) -> "MeasuredSweep":
        probe, known = options.probe, options.priors
        if options.orientation:
            sensor = SensorRecord.of(options.orientation, options.axes, prepared)
            known = replace(known, sensor=sensor)
        evidence = gather_evidence(prepared, probe.model_for(prepared.region) if probe else None)
        return cls(prepared, probe, evidence, known)

    @property
    def sweep(self) -> Sweep:
        return self.prepared.sweep

    @property
    def region(self) -> Region:
        return self.prepared.region

    @property
    def has_scale(self) -> bool:
        """Whether it has millimetres without any other view."""
        return self.probe is not None or self.known.length_mm is not None

    def trajectory(
        self,
        posterior: Posterior,
        is_mirrored: bool,
        is_settled: bool,
        origin: Origin | None = None,
    ) -> Trajectory:
        """The frames' poses, from those of nodes that were found towards +z.

        `is_mirrored` says whether they lie the other way, and `is_settled` that this is known.
        """
        findings = [*(self.probe.findings if self.probe else ())]
        findings += posterior_findings(self.evidence, posterior, self.known)
        findings += [ASSUMED_PROBE] * (self.probe is not None and not self.known.measures_scale)
        nodes = posterior.mirrored() if is_mirrored else posterior
        status = self.evidence.lead.measured.status
        found = by_frame(self.prepared, nodes.poses, nodes.uncertainty, status, origin)
        return replace(found, findings=tuple(findings), mirror_settled=is_settled)


def finished(prepared: PreparedSweep, found: Trajectory, method: str = "joint") -> Trajectory:
    """With what any method's poses say of their sweep."""
    sweep, region = prepared.sweep, prepared.region
    findings = [*found.findings, *replay_findings(prepared), *gap_findings(found.status)]
    return replace(
        found,
        times_s=sweep.times_s,
        region=region,
        findings=(*sweep.findings, *findings, *([] if found.mirror_settled else [MIRROR])),
        method=method,
        fingerprint=Fingerprint.of(sweep.frames, region),
    )
