"""The graph of several views that are tied to each other."""

from dataclasses import dataclass

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import invert, rotvec_translation_from_pose
from sonosweep.core.threads import thread_map
from sonosweep.tracking.factors.relative_pose import RelativePoses
from sonosweep.tracking.factors.view_match import REFLECTION, STRAINS, Meeting, ViewMatch
from sonosweep.tracking.graph.factor import Factor
from sonosweep.tracking.graph.marginals import error_modes, shared_modes
from sonosweep.tracking.graph.solver import NormalEquations, Solution, solve
from sonosweep.tracking.graph.variables import SharedParameters, State
from sonosweep.tracking.options import Priors
from sonosweep.tracking.parameters import PARAMETERS
from sonosweep.tracking.posterior import Posterior, SweepGraph, sweep_graph
from sonosweep.tracking.views.arrangement import FIXED, MOVING
from sonosweep.tracking.views.comparison import Comparison
from sonosweep.tracking.views.matches import Matcher
from sonosweep.tracking.views.member import Member
from sonosweep.tracking.views.stack import FINE, MEDIUM, Stack
from sonosweep.tracking.views.ties import Link, has_scale
from sonosweep.tracking.views.view import steps_of, travel

_STAGES = (((MEDIUM,), 4), ((MEDIUM, FINE), 5))  # the levels to choose from, and the rounds
# With no other scale, a view's stretch cannot be told from the other's length, and would only take
# up noise. The fit then gets this little of it, and the uncertainty all of it.
_HELD_SD = 0.003
_LOOSE = np.array([[0.3] * 3 + [20.0] * 3])  # radians and mm: keeps a view where the search put it


@dataclass(frozen=True, eq=False)
class Joint:
    """By member: the solved sweeps and what was `known` of them, and whether the nodes lie in the
    mirror image of the world. By link: how the views compare, and their keys' poses."""

    posteriors: dict[int, Posterior]
    known: dict[int, Priors]
    is_reflected: dict[int, bool]
    seen: list[tuple[Comparison, tuple[Floats, Floats]]]


def solve_jointly(members: list[Member], links: list[Link]) -> Joint:
    """The first member, and those that the links tie to it.

    Each stage makes the sweeps' factors at the scale found so far, and judges the matches anew.
    """
    starts, is_reflected = _first_poses(links)
    ends = np.cumsum([len(poses) for poses in starts.values()])
    nodes = dict(zip(starts, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))
    state = State(np.concatenate([*starts.values()]), np.zeros(STRAINS * len(links)))
    stretch_sd = np.array([link.stretch_sd(members) for link in links])
    fitted_sd = stretch_sd if has_scale(members, links) else np.full_like(stretch_sd, _HELD_SD)
    ties = []
    for number, link in enumerate(links):
        meeting = Meeting(
            is_reflected=link.arrangement.is_mirrored,
            shared=STRAINS * number + np.arange(STRAINS),
            strain_sd=np.append(fitted_sd[number], PARAMETERS.view_strain_sd),
        )
        ties.append(_Tie(link, nodes[link.fixed], nodes[link.moving], meeting))
    loose = [tie.loose(state) for tie in ties]
    crossed = {
        n for link in links if link.arrangement.is_crossing for n in (link.fixed, link.moving)
    }
    for stage, (levels, rounds) in enumerate(_STAGES):
        shared = SharedParameters()
        strains = state.shared[shared.take(STRAINS * len(links))]
        graphs: dict[int, SweepGraph] = {}
        known: dict[int, Priors] = {}
        for number, own in nodes.items():
            if sweep := members[number].source.measured:
                known[number] = members[number].as_seen(
                    state.nodes[own], number in crossed, stretch_sd.max()
                )
                graphs[number] = sweep_graph(
                    sweep.evidence, sweep.region, known[number], shared, own[0]
                )
        state = State(state.nodes, np.pad(strains, (0, shared.count - len(strains))))
        factors: list[Factor] = [*loose, *(one for each in graphs.values() for one in each.factors)]
        at = state if stage else None
        matchers = [tie.matcher(levels, state, at) for tie in ties]
        for _ in range(rounds):
            matches = [
                tie.matches(each, at, True)[0] for tie, each in zip(ties, matchers, strict=True)
            ]
            at = state = solve([*factors, *matches], state, 1 if at else 6, settled_sd=0.1).state

    last = [tie.matches(each, state, False) for tie, each in zip(ties, matchers, strict=True)]
    solution = Solution(
        state, NormalEquations([*factors, *(each[0] for each in last)], state), True, 0
    )
    knots = np.concatenate([np.append(graph.nodes[0], graph.knots) for graph in graphs.values()])
    modes = error_modes(
        solution, knots, float(np.linalg.norm(members[0].source.region.points_mm.std(axis=0)))
    )
    # The views press alike, so their stretches do not average out.
    stretches = sum(
        shared_modes(solution, tie.meeting.shared[:2]) * np.sqrt(ratios**2 - 1)[:, None, None]
        for tie, ratios in zip(ties, stretch_sd / fitted_sd, strict=True)
    )
    rivals = [tie.rivals_modes(len(state.nodes)) for tie in ties]
    modes = np.concatenate([modes, stretches, *rivals])
    posteriors = {
        number: Posterior(
            graph, graph.poses(solution, graphs[0].centre_mm), graph.uncertainty(modes), True
        )
        for number, graph in graphs.items()
    }
    return Joint(posteriors, known, is_reflected, [each[1:] for each in last])


@dataclass(frozen=True, eq=False)
class _Tie:
    """A link's place in the graph: both views' nodes, and their `meeting`.

    Where its methods get no state to look from, they look from where the search put the views.
    """

    link: Link
    fixed: Ints
    moving: Ints
    meeting: Meeting

    def loose(self, state: State) -> RelativePoses:
        pair = np.array([[nodes[len(nodes) // 2] for nodes in (self.fixed, self.moving)]])
        return RelativePoses(pair, state.between(pair)[0], _LOOSE)

    def rivals_modes(self, count: int) -> Floats:
        """How the fixed sweep's nodes would differ under each rival, among all `count` nodes."""
        found, rivals = self.link.arrangement, self.link.rivals
        poses = found.fixed.poses(np.array([each.numbers[FIXED] for each in (found, *rivals)]))
        best, *others = invert(poses[:, :1]) @ poses
        modes = np.zeros((len(rivals), count, 6))
        for mode, other in zip(modes, others, strict=True):
            mode[self.fixed] = rotvec_translation_from_pose(invert(best) @ other)
        return np.asarray(modes / np.sqrt(max(len(rivals), 1)))

    def matcher(self, levels: tuple[float, ...], state: State, at: State | None) -> Matcher:
        """That of the level which tells most."""
        found = self.link.arrangement
        views = (
            (found.fixed, _log_length(state.nodes[self.fixed])),
            (found.moving, _log_length(state.nodes[self.moving])),
        )

        def on(level: float) -> Matcher:
            fixed, moving = (view.stack(level, log_length) for view, log_length in views)
            return Matcher.of(fixed, moving, *self._poses(fixed, moving, at))

        return max(thread_map(on, levels), key=lambda each: each.worth)

    def matches(
        self, matcher: Matcher, at: State | None, is_stepping: bool
    ) -> tuple[ViewMatch, Comparison, tuple[Floats, Floats]]:
        poses, firsts = (
            self._poses(matcher.fixed, matcher.moving, at),
            (self.fixed[0], self.moving[0]),
        )
        return *matcher.factor(poses, self.meeting, firsts, is_stepping), poses

    def _poses(self, fixed: Stack, moving: Stack, at: State | None) -> tuple[Floats, Floats]:
        if at is None:
            return self.link.arrangement.poses(fixed.keys, moving.keys)
        return self.meeting.poses(at, self.fixed[fixed.keys], self.moving[moving.keys])


def _first_poses(links: list[Link]) -> tuple[dict[int, Floats], dict[int, bool]]:
    """Each member's nodes as the search found them, in the space of the first member's first."""
    first = links[0].arrangement
    poses = first.fixed.poses(first.numbers[FIXED])
    placed = {0: invert(poses[0]) @ poses}
    for link in links:
        found = link.arrangement
        middle = found.fixed.run[[len(found.fixed.run) // 2]]
        world_from_arc = placed[link.fixed][middle] @ invert(
            found.fixed.poses(found.numbers[FIXED], middle)
        )
        placed[link.moving] = (
            world_from_arc @ found.placed(found.numbers) @ found.moving.poses(found.numbers[MOVING])
        )
    is_reflected = {number: bool(np.linalg.det(poses[0]) < 0) for number, poses in placed.items()}
    starts = {n: REFLECTION @ poses if is_reflected[n] else poses for n, poses in placed.items()}
    return starts, is_reflected


def _log_length(poses: Floats) -> float:
    return float(np.log(np.ptp(travel(steps_of(poses))[:, 0]) + 1e-6)) if len(poses) > 1 else 0.0
