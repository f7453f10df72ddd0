"""The graph of several views that are tied to each other."""

from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from sonosweep.core.arrays import Floats, Ints
from sonosweep.core.geometry import invert, rotvec_translation_from_pose
from sonosweep.tracking.factors.relative_pose import RelativePoses
from sonosweep.tracking.factors.view_match import REFLECTION, STRAINS, Meeting
from sonosweep.tracking.graph.factor import Factor
from sonosweep.tracking.graph.marginals import error_modes
from sonosweep.tracking.graph.solver import solve
from sonosweep.tracking.graph.variables import SharedParameters, State
from sonosweep.tracking.measured_sweep import MeasuredSweep
from sonosweep.tracking.options import Priors
from sonosweep.tracking.posterior import Posterior, SweepGraph, sweep_graph
from sonosweep.tracking.views.arrangement import FIXED, MOVING, Arrangement
from sonosweep.tracking.views.comparison import Comparison
from sonosweep.tracking.views.matches import Matcher
from sonosweep.tracking.views.member import Member
from sonosweep.tracking.views.stack import FINE, MEDIUM
from sonosweep.tracking.views.view import travel

_SCHEDULE = (
    (MEDIUM, 3),
    (FINE, 2),
    (FINE, 3),
)  # levels and their rounds; each judges the match anew
_LOOSE = np.array([[0.3] * 3 + [20.0] * 3])  # radians and mm: keeps a view where the search put it


@dataclass(frozen=True, eq=False)
class Link:
    """The member `moving` is tied to the member `fixed`, which was tied before."""

    fixed: int
    moving: int
    arrangement: Arrangement


@dataclass(frozen=True, eq=False)
class Joint:
    """By member: the solved sweeps and what was `known` of them, and whether the nodes lie in the
    mirror image of the world. By link: how the views compare, and their keys' poses."""

    posteriors: dict[int, Posterior]
    known: dict[int, Priors]
    is_reflected: dict[int, bool]
    seen: list[tuple[Comparison, tuple[Floats, Floats]]]


def solve_jointly(members: list[Member], links: list[Link]) -> Joint:
    """The first member, and those that the links tie to it."""
    starts, is_reflected = _first_poses(links)
    firsts = dict(zip(starts, accumulate(map(len, starts.values()), initial=0), strict=False))
    nodes = {number: firsts[number] + np.arange(len(poses)) for number, poses in starts.items()}
    crossed = {
        n for link in links if link.arrangement.is_crossing for n in (link.fixed, link.moving)
    }
    state = State(np.concatenate([*starts.values()]), np.zeros(STRAINS * len(links)))
    meetings = [
        Meeting(is_reflected=link.arrangement.is_mirrored, shared=STRAINS * n + np.arange(STRAINS))
        for n, link in enumerate(links)
    ]
    loose = [_loose(state, nodes[link.fixed], nodes[link.moving]) for link in links]

    def poses_of(number: int, keys: tuple[Ints, Ints], by_search: bool) -> tuple[Floats, Floats]:
        link = links[number]
        if by_search:
            return link.arrangement.poses(*keys)
        return meetings[number].poses(
            state, firsts[link.fixed] + keys[0], firsts[link.moving] + keys[1]
        )

    for stage, (level, rounds) in enumerate(_SCHEDULE):
        shared = SharedParameters()
        strains = state.shared[shared.take(STRAINS * len(links))]
        graphs: dict[int, SweepGraph] = {}
        known: dict[int, Priors] = {}
        for number, own in nodes.items():
            if isinstance(source := members[number].source, MeasuredSweep):
                known[number] = members[number].as_seen(state.nodes[own], number in crossed)
                graphs[number] = sweep_graph(
                    source.evidence, source.region, known[number], shared, firsts[number]
                )
        state = State(state.nodes, np.pad(strains, (0, shared.count - len(strains))))
        own_factors: list[Factor] = [
            *loose,
            *(f for graph in graphs.values() for f in graph.factors),
        ]
        stacks = {
            n: members[n].view.stack(level, _log_length(state.nodes[own]))
            for n, own in nodes.items()
        }
        keys = [(stacks[link.fixed].keys, stacks[link.moving].keys) for link in links]
        matchers = [
            Matcher.of(stacks[link.fixed], stacks[link.moving], *poses_of(n, keys[n], stage == 0))
            for n, link in enumerate(links)
        ]
        for round_ in range(rounds):
            matches, seen = [], []
            for n, link in enumerate(links):
                poses = poses_of(n, keys[n], stage == round_ == 0)
                match, compared = matchers[n].factor(
                    poses, meetings[n], (firsts[link.fixed], firsts[link.moving])
                )
                matches.append(match)
                seen.append((compared, poses))
            solution = solve(
                [*own_factors, *matches], state, 6 if round_ == 0 else 1, settled_sd=0.1
            )
            state = solution.state

    knots = np.concatenate([np.append(graph.nodes[0], graph.knots) for graph in graphs.values()])
    modes = error_modes(solution, knots, members[0].view.side_mm / 2.5)
    origin_mm = graphs[0].centre_mm
    posteriors = {
        number: Posterior(graph, graph.poses(solution, origin_mm), graph.uncertainty(modes), True)
        for number, graph in graphs.items()
    }
    return Joint(posteriors, known, is_reflected, seen)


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
    return {
        n: REFLECTION @ poses if is_reflected[n] else poses for n, poses in placed.items()
    }, is_reflected


def _loose(state: State, first: Ints, second: Ints) -> RelativePoses:
    pair = np.array([[first[len(first) // 2], second[len(second) // 2]]])
    return RelativePoses(
        pair,
        rotvec_translation_from_pose(invert(state.nodes[pair[:, 0]]) @ state.nodes[pair[:, 1]]),
        _LOOSE,
    )


def _log_length(poses: Floats) -> float:
    return float(np.log(np.ptp(travel(poses)[:, 0]) + 1e-6)) if len(poses) > 1 else 0.0
