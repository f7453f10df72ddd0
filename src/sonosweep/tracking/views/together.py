"""The trajectories of sweeps that cross or overlap, in the first one's world."""

import hashlib
from dataclasses import replace

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.findings import led_by
from sonosweep.core.progress import announce
from sonosweep.core.tracked_sweep import MatchedFrame, TrackedSweep
from sonosweep.tracking.measured_sweep import MeasuredSweep, finished
from sonosweep.tracking.node_poses import Origin
from sonosweep.tracking.track import track_alone
from sonosweep.tracking.views.joint import Joint, solve_jointly
from sonosweep.tracking.views.member import Member, Source
from sonosweep.tracking.views.stack import side_mm
from sonosweep.tracking.views.ties import Link, has_scale, require_measured, tie_all

_SHOWN = (0.25, 0.5, 0.75)  # of the overlap: the frames for a person to judge


def track_together(sources: list[Source], names: list[str], wanted: int) -> list[TrackedSweep]:
    """The first `wanted` of the sources are sweeps that must share a world; the rest only help.

    `names` are for messages.
    """
    common_mm = float(np.exp(np.mean([np.log(side_mm(each.region)) for each in sources])))
    members = [Member.of(each, common_mm, name) for each, name in zip(sources, names, strict=True)]
    sweeps = [each.measured for each in sources[:wanted] if each.measured]
    links, findings = tie_all(members, wanted)
    for helper in (members[link.moving] for link in links if link.moving >= wanted):
        findings += led_by(helper.name.capitalize(), helper.source.sweep.findings)
    if links:
        announce("Joining the views", 0, 0)
        first, *rest = _scans(members, links, sweeps)
    else:
        first, rest = TrackedSweep(sweeps[0].sweep, track_alone(sweeps[0]), sweeps[0].region), []
    noted = replace(first.trajectory, findings=(*findings, *first.trajectory.findings))
    return [replace(first, trajectory=noted), *rest]


def _scans(
    members: list[Member], links: list[Link], sweeps: list[MeasuredSweep]
) -> list[TrackedSweep]:
    joint = solve_jointly(members, links)
    told = _told_mirrors(joint)
    own = joint.posteriors[0].mirrored() if any(told) else joint.posteriors[0]
    origin = Origin.of(sweeps[0].prepared, own.poses, own.uncertainty)
    world = hashlib.sha256(own.poses.tobytes()).hexdigest()[:12] if len(sweeps) > 1 else None
    scans = []
    for number, sweep in enumerate(sweeps):
        solved, is_mirrored = joint.posteriors[number], any(told) != joint.is_reflected[number]
        if not has_scale(members, links):
            require_measured(members[number].name, solved.uncertainty.scale_sd)
        found = replace(sweep, known=joint.known[number]).trajectory(
            solved, is_mirrored, bool(told), origin
        )
        matched = tuple(
            frame
            for index, link in enumerate(links)
            if link.fixed == number
            for frame in _matched_frames(members, link, joint, index, is_mirrored)
        )
        found = finished(sweep.prepared, replace(found, world=world))
        scans.append(TrackedSweep(sweep.sweep, found, sweep.region, matched))
    return scans


def _told_mirrors(joint: Joint) -> set[bool]:
    """Whether the world is the mirror image of the one found, if any sweep's direction tells."""
    told = {
        (not each.graph.forward) != joint.is_reflected[number]
        for number, each in joint.posteriors.items()
        if each.graph.forward is not None
    }
    if len(told) > 1:
        raise InputError(
            "The sweeps' directions, as given or as their sensors show, do not fit how they cross.",
            "Check --direction and --sensor-axes. The first sweep's direction settles them all.",
        )
    return told


def _matched_frames(
    members: list[Member], link: Link, joint: Joint, index: int, is_mirrored: bool
) -> list[MatchedFrame]:
    """A few frames of a link's moving view, each placed by a frame of its fixed one."""
    seen, (fixed_poses, moving_poses) = joint.seen[index]
    host, guest = members[link.fixed], members[link.moving]
    frames = []
    for key in np.unique(np.quantile(seen.keys[:, 2], _SHOWN, method="nearest")):
        near = int(np.median(seen.keys[seen.keys[:, 2] == key, 0]))
        pose = np.linalg.inv(fixed_poses[near]) @ moving_poses[key]
        pose[2] *= -1 if is_mirrored else 1
        pose[:3, 3] += host.source.region.centre_mm - pose[:3, :3] @ guest.source.region.centre_mm
        frames.append(
            MatchedFrame(
                view=guest.name,
                sweep=guest.source.sweep,
                region=guest.source.region,
                frame=int(guest.source.numbers[seen.moving.keys[key]]),
                near=int(host.source.numbers[seen.fixed.keys[near]]),
                near_from_frame=pose,
                crosses=link.arrangement.is_crossing,
                correlation=seen.correlation,
            )
        )
    return frames
