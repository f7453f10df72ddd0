"""The trajectories of sweeps that cross or overlap, in the first one's world."""

import hashlib
from dataclasses import replace

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.progress import announce
from sonosweep.core.tracked_sweep import MatchedFrame, TrackedSweep
from sonosweep.tracking.measured_sweep import MeasuredSweep, finished
from sonosweep.tracking.node_poses import Origin
from sonosweep.tracking.track import track_alone
from sonosweep.tracking.views.joint import Joint, Link, solve_jointly
from sonosweep.tracking.views.link import Failure, tie
from sonosweep.tracking.views.member import Member, Still
from sonosweep.tracking.views.stack import side_mm

_MAX_SCALE_SD = 0.2  # beyond which a crossing counts as giving no scale
_SHOWN = (0.25, 0.5, 0.75)  # of the overlap: the frames for a person to judge
_HOW = "Record both over the same organ and with the same pressure"
_CAUSES = {
    Failure.UNLIKE: (
        "{view} shows no anatomy that is clearly also in {other}",
        f"{_HOW}: turn the probe a quarter round on the spot, or overlap passes by a third.",
    ),
    Failure.AMBIGUOUS: (
        "{view} fits {other} about as well in several places or at several lengths, since there "
        "are too few landmarks along the sweep",
        f"{_HOW}, and pass over both its ends. A crossing clip tells more than a still.",
    ),
}
_OTHERWISE = "Or give --probe or --length."


def track_together(
    sources: list[MeasuredSweep | Still], names: list[str], wanted: int
) -> list[TrackedSweep]:
    """The first `wanted` of the sources are sweeps that must share a world; the rest only help.

    `names` are for messages.
    """
    common_mm = float(np.exp(np.mean([np.log(side_mm(each.region)) for each in sources])))
    members = [Member.of(each, common_mm) for each in sources]
    links, failures = _tied(members, wanted)
    tied = [0, *(link.moving for link in links)]
    sweeps = {
        n: each for n, each in enumerate(sources) if n in tied and isinstance(each, MeasuredSweep)
    }
    has_scale = any(each.has_scale for each in sweeps.values())
    is_crossed = any(link.arrangement.is_crossing for link in links)

    findings = []
    for number, failure in failures.items():
        cause, advice = _CAUSES[failure]
        cause = cause.format(
            view=names[number], other=names[0] if len(tied) == 1 else "the others"
        ).capitalize()
        if number < wanted:
            raise InputError(
                f"{cause}, so they share no world.", f"{advice} Or give --poses or --reference."
            )
        if not has_scale and not is_crossed:
            raise InputError(f"{cause}, so it gives no scale.", f"{advice} {_OTHERWISE}")
        findings.append(Finding(FindingCode.NOT_CROSSED, f"{cause}, so it was not used.", advice))
    if not has_scale and not is_crossed:
        raise InputError(
            f"{names[tied[1]].capitalize()} runs beside {names[0]} and not across it, "
            "so nothing gives the scale.",
            f"Add a view that crosses them, with --cross. {_OTHERWISE}",
        )
    if not links:
        alone = track_alone(sweeps[0])
        alone = replace(alone, findings=(*findings, *alone.findings))
        return [TrackedSweep(sweeps[0].sweep, alone, sweeps[0].region)]

    announce("Joining the views", 0, 0)
    joint = solve_jointly(members, links)
    for number in range(wanted):
        if (sd := joint.posteriors[number].uncertainty.scale_sd) > _MAX_SCALE_SD and not has_scale:
            raise InputError(
                f"The views leave the length of {names[number]} open by {min(sd, 1):.0%} or more, "
                "since there are too few landmarks along it.",
                f"{_CAUSES[Failure.AMBIGUOUS][1]} {_OTHERWISE}",
            )
    return _scans(members, links, joint, sweeps, wanted, findings)


def _tied(members: list[Member], wanted: int) -> tuple[list[Link], dict[int, Failure]]:
    """Tie each member to the first sweep that takes it, and say why any is left over."""
    links: list[Link] = []
    failures = dict.fromkeys(range(1, len(members)), Failure.UNLIKE)
    hosts = [0]
    for host in hosts:  # which grows
        for number in list(failures):
            announce("Matching the views", len(links), len(members) - 1)
            found = tie(members[host].view, members[number].view, wanted == 1 and host == 0)
            if isinstance(found, Failure):
                failures[number] = max(found, failures[number])
                continue
            links.append(Link(host, number, found[0], found[1:]))
            del failures[number]
            hosts += [number] * (not found[0].moving.is_still and len(found) == 1)
    announce("Matching the views", len(members) - 1, len(members) - 1)
    return links, failures


def _scans(
    members: list[Member],
    links: list[Link],
    joint: Joint,
    sweeps: dict[int, MeasuredSweep],
    wanted: int,
    findings: list[Finding],
) -> list[TrackedSweep]:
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
    is_mirrored = any(told)
    posteriors = {
        number: each.mirrored() if is_mirrored != joint.is_reflected[number] else each
        for number, each in joint.posteriors.items()
    }
    origin = Origin.of(sweeps[0].prepared, posteriors[0].poses, posteriors[0].uncertainty)
    world = hashlib.sha256(posteriors[0].poses.tobytes()).hexdigest()[:12] if wanted > 1 else None
    scans = []
    for number in range(wanted):
        sweep, solved = replace(sweeps[number], known=joint.known[number]), joint.posteriors[number]
        found = sweep.trajectory(
            solved, is_mirrored != joint.is_reflected[number], bool(told), origin
        )
        found = replace(found, world=world, findings=(*findings * (number == 0), *found.findings))
        flipped = is_mirrored != joint.is_reflected[number]
        matched = [
            frame
            for index, link in enumerate(links)
            if link.fixed == number
            for frame in _matched_frames(members, link, joint, index, flipped)
        ]
        scans.append(
            TrackedSweep(sweep.sweep, finished(sweep.prepared, found), sweep.region, tuple(matched))
        )
    return scans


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
                view=link.moving,
                sweep=guest.source.sweep,
                region=guest.source.region,
                frame=int(guest.numbers[seen.moving.keys[key]]),
                near=int(host.numbers[seen.fixed.keys[near]]),
                near_from_frame=pose,
                crosses=link.arrangement.is_crossing,
                correlation=seen.correlation,
            )
        )
    return frames
