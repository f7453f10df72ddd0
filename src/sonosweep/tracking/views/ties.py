"""Which views are tied to which, and what the user is told of those that are not."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.errors import InputError
from sonosweep.core.findings import Finding, FindingCode
from sonosweep.core.progress import announce
from sonosweep.tracking.parameters import PARAMETERS
from sonosweep.tracking.views.arrangement import STRAIN, Arrangement
from sonosweep.tracking.views.link import Failure, tie
from sonosweep.tracking.views.member import Member

_MAX_SCALE_SD = 0.2  # beyond which a crossing counts as giving no scale
_SIZE_AND_SIDE = "Check that both pictures have the right pixel size, and the same side up."
_MORE_LANDMARKS = "Pass over both ends of the organ. A crossing clip tells more than a still."
_OTHERWISE = "Or give --probe or --length."
_CAUSES = {
    Failure.UNLIKE: (
        "{} shows no anatomy that is clearly also in {}",
        "Turn the probe a quarter round over the same organ, or overlap passes by a third, and "
        f"press equally. {_SIZE_AND_SIDE}",
    ),
    Failure.AMBIGUOUS: (
        "{} has no one clear place in {}: too few landmarks agree along the sweep",
        f"{_MORE_LANDMARKS} {_SIZE_AND_SIDE}",
    ),
    Failure.OTHER_SIZE: (
        "{} shows the anatomy of {} at another size than pressure can explain",
        "Check each file's pixel size. For videos at different depths, first give each its own "
        "with `sonosweep export CLIP -o frames.nrrd` and --depth.",
    ),
}


@dataclass(frozen=True, eq=False)
class Link:
    """The member `moving` is tied to the member `fixed`, which was tied before.

    `rivals` fit nearly as well as the `arrangement`.
    """

    fixed: int
    moving: int
    arrangement: Arrangement
    rivals: list[Arrangement]

    def stretch_sd(self, members: list[Member]) -> list[float]:
        """How much the tissue's width may be off, unseen, in the fixed view and in the moving one.

        Each width gives the other view's length. What squeezes the depth, or a wrong pixel size,
        changes the width too. And a thick beam moves the ends of what it passes over.
        """
        found, others = self.arrangement, (members[self.moving], members[self.fixed])
        living = min(max(each.steady_sd for each in others), PARAMETERS.max_view_stretch_sd)
        squeezed = PARAMETERS.view_strain_share * found.numbers[STRAIN]
        common = np.linalg.norm([PARAMETERS.view_stretch_sd, living, squeezed])
        return [float(np.hypot(common, each.beam_share * found.is_crossing)) for each in others]


def tie_all(members: list[Member], wanted: int) -> tuple[list[Link], list[Finding]]:
    """Tie each member to the first sweep that takes it.

    It is an error if one of the first `wanted` is left over, or if nothing gives a scale.
    """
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
            if len(found) == 1 and not members[number].view.is_still:
                hosts.append(number)
    announce("Matching the views", len(members) - 1, len(members) - 1)

    first, findings = members[0].name, []
    is_sized = has_scale(members, links) or any(link.arrangement.is_crossing for link in links)
    for number, failure in failures.items():
        cause, advice = _CAUSES[failure]
        cause = cause.format(members[number].name, "the others" if links else first).capitalize()
        if number < wanted:
            raise InputError(f"{cause}. They share no world.", f"{advice} Or give --poses.")
        if not is_sized:
            raise InputError(f"{cause}. It gives no scale.", f"{advice} {_OTHERWISE}")
        findings.append(Finding(FindingCode.NOT_CROSSED, f"{cause}. It was not used.", advice))
    if not is_sized:
        raise InputError(
            f"{members[links[0].moving].name.capitalize()} runs beside {first} and not across it, "
            "so nothing gives the scale.",
            f"Add a view that crosses them, with --cross. {_OTHERWISE}",
        )
    return links, findings


def has_scale(members: list[Member], links: list[Link]) -> bool:
    """Whether any of the tied members has millimetres of its own."""
    return any(members[number].has_scale for number in (0, *(link.moving for link in links)))


def require_measured(name: str, scale_sd: float) -> None:
    """Refuse a sweep whose only scale is a crossing that hardly gives one."""
    if scale_sd > _MAX_SCALE_SD:
        raise InputError(
            f"The views leave the length of {name} open by {min(scale_sd, 1):.0%} or more: they "
            "share too few landmarks along it.",
            f"{_MORE_LANDMARKS} {_OTHERWISE}",
        )
