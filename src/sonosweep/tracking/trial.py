"""Tracks stretches that a model has not seen, to learn how far it can be trusted."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar

from sonosweep.calibration.model import SpeckleModel, Trust
from sonosweep.calibration.probe import HeldOut
from sonosweep.core.arrays import Floats
from sonosweep.evaluation.errors import forwards_from_first, frame_errors_mm, path_length_mm
from sonosweep.tracking.joint import Evidence, joint_path, speed_response
from sonosweep.tracking.learning import Example, onward, trend

Learner = Callable[[list[Example]], SpeckleModel]
Tracked = tuple[Example, Evidence]

_FOLDS = 3
_FEWEST_NODES = 10
_BLOCK_RANGES = 4
_SKEW_SD = 0.05  # a tracker's own calibration is seldom off by more than some degrees


def tried_model(examples: list[Example], learn: Learner) -> tuple[SpeckleModel, HeldOut | None]:
    """Learn from all the examples, with the trust that held-out stretches warrant."""
    model = learn(examples)
    tracked = [
        (each, Evidence.of(each.measured, model)) for each in examples if each.poses is not None
    ]
    if not tracked:
        return model, _held_out_lengths(examples, learn)
    trials = []
    for held, rest in _folds(examples):
        partial = learn(rest)
        trials += [(each, Evidence.of(each.measured, partial), partial, rest) for each in held]
    trust = _trust([trial[:2] for trial in trials] or tracked, model, _habits(tracked))
    drifts, lengths = [], []
    for example, evidence, partial, rest in trials:
        habits = _habits([(each, Evidence.of(each.measured, partial)) for each in rest])
        own = replace(
            trust,
            skew=habits.skew,
            forward=habits.forward,
            speed_power=habits.speed_power,
            usual_step_mm=habits.usual_step_mm,
        )
        path = joint_path(evidence, replace(partial, trust=own), forward=example.forward)
        points_mm = np.pad(example.measured.centres_mm, ((0, 0), (0, 1)))
        assert example.poses is not None
        true = forwards_from_first(example.poses, points_mm)
        found = forwards_from_first(path.poses(), points_mm)
        travel_mm = path_length_mm(true, points_mm) + 1e-9
        drifts.append(frame_errors_mm(found, true, points_mm).mean() / travel_mm)
        ends = [path_length_mm(poses[[0, -1]], points_mm) for poses in (found, true)]
        lengths.append((ends[0] - ends[1]) / travel_mm)
    return replace(model, trust=trust), _summary(drifts, lengths)


def _summary(drifts: list[float], lengths: list[float]) -> HeldOut | None:
    if not lengths:
        return None
    return HeldOut(
        stretches=len(lengths),
        drift_percent=100 * float(np.mean(drifts)) if drifts else None,
        length_error_percent=100 * float(np.sqrt(np.mean(np.square(lengths)))),
    )


def _held_out_lengths(examples: list[Example], learn: Learner) -> HeldOut | None:
    """With lengths alone, only whole sweeps can be held out."""
    errors = []
    for held in examples if len(examples) > 1 else []:
        model = learn([each for each in examples if each is not held])
        span_mm = joint_path(Evidence.of(held.measured, model), model).span_mm(held.centre_mm)
        errors.append(float(np.linalg.norm(span_mm)) / held.length_mm - 1)
    return _summary([], errors)


def _folds(examples: list[Example]) -> list[tuple[list[Example], list[Example]]]:
    """For each third of the travel, that stretch of every example, and all the other stretches."""
    thirds = []
    for example in examples:
        keys = np.flatnonzero(example.measured.keys)
        edges = [*keys[np.arange(_FOLDS) * len(keys) // _FOLDS], len(example.measured)]
        parts = [example.stretch(a, b) for a, b in zip(edges, edges[1:], strict=False)]
        if all(part.measured.linked.sum() >= _FEWEST_NODES for part in parts):
            thirds.append(parts)
    return [
        (
            [parts[fold] for parts in thirds],
            [part for parts in thirds for part in parts if part is not parts[fold]],
        )
        for fold in range(_FOLDS if thirds else 0)
    ]


def _side_by_side(example: Example, evidence: Evidence) -> tuple[Floats, Floats]:
    """The found and the true steps as twists, without those that were not measured."""
    fusion, linked = evidence.fusion, example.measured.linked
    found = np.column_stack(
        [fusion.steps[:, 1:], evidence.slides[:, [2, 0, 1]], fusion.steps[:, 0]]
    )
    true = example.true_steps(example.measured.centres_mm.mean(axis=0))
    true[:, 5] = example.true_steps(fusion.pivot_mm)[:, 5]
    if found[:, 5] @ trend(true[:, 5]) < 0:
        found[:, [0, 1, 5]] *= -1
    return found[linked], true[linked]


def _habits(tracked: list[Tracked]) -> Trust:
    """The steady ways in which the pictures and the tracker differ: skew and levelled speeds."""
    loose = [(each, evidence) for each, evidence in tracked if not each.exact]
    if not loose:
        return Trust()
    sides = [_side_by_side(*each) for each in loose]
    found, true = (np.concatenate(side) for side in zip(*sides, strict=True))
    signs = np.concatenate(
        [
            np.full(len(side[0]), 1 if each.forward else -1)
            for (each, _), side in zip(loose, sides, strict=True)
        ]
    )
    forward = bool(signs.sum() >= 0)

    seen_mm, known_mm = abs(found[:, 5]), onward(true[:, 5])

    def responding(power: float) -> Trust:
        trust = Trust(speed_power=power, usual_step_mm=float(seen_mm.mean()))
        total_mm = speed_response(seen_mm, trust).sum()
        return replace(trust, speed_gain=float(seen_mm.sum() / total_mm))

    def misfit(power: float) -> float:
        misses = trend(speed_response(seen_mm, responding(power)) - known_mm)
        return float(
            np.log(np.mean(misses**2) + 1e-12) * len(misses) / 12 + ((power - 1) / 0.3) ** 2
        )

    trust = responding(float(minimize_scalar(misfit, bounds=(1, 3), method="bounded").x))
    along_mm = true[:, 5] * signs * (1 if forward else -1)
    parts = [np.array_split(each, 2 * _FOLDS) for each in (true[:, 3:5] - found[:, 3:5], along_mm)]
    drifts, travels = (np.array([part.sum(axis=0) for part in each]) for each in parts)
    skew = travels @ drifts / (travels @ travels + 1e-9)
    doubt = 2 * ((drifts - np.outer(travels, skew)) ** 2).mean(axis=0) / (travels @ travels + 1e-9)
    skew *= _SKEW_SD**2 / (_SKEW_SD**2 + doubt)
    return replace(trust, skew=(float(skew[0]), float(skew[1])), forward=forward)


def _trust(trials: list[Tracked], model: SpeckleModel, habits: Trust) -> Trust:
    """Each stretch's mean error a millimetre gives the biases; its blocks' give the wander."""
    block_mm = _BLOCK_RANGES * model.curve.range_mm()[1]
    rates, lengths_mm, wanders = [], [], []
    for example, evidence in trials:
        found, true = _side_by_side(example, evidence)
        found[:, 5] = speed_response(found[:, 5], habits)
        found[:, 3:5] += np.outer(found[:, 5], habits.skew) * (
            1 if example.forward == habits.forward else -1
        )
        travel_mm = abs(trend(true[:, 5])) + 1e-9
        count = max(2, int(travel_mm.sum() / block_mm))
        blocks = np.minimum(np.cumsum(travel_mm) / travel_mm.sum() * count, count - 1).astype(int)
        errors = (blocks == np.arange(count)[:, None]) @ (found - true)
        rates.append(errors.sum(axis=0) / travel_mm.sum())
        lengths_mm.append(travel_mm.sum())
        wanders.append(errors.var(axis=0, ddof=1) * count / travel_mm.sum())
    wander = np.average(wanders, axis=0, weights=lengths_mm)
    # The wander explains part of a stretch's mean error, but also stays in the calibration itself.
    bias = np.average(np.square(rates), axis=0, weights=lengths_mm) - wander / np.mean(lengths_mm)
    by_hand = not all(example.exact for example, _ in trials)
    bias = np.sqrt(by_hand * bias.clip(0) + wander / sum(lengths_mm))
    (turn_bias, shift_bias), (turn_wander, shift_wander) = (
        (tuple(each[:3].tolist()), tuple(each[3:].tolist())) for each in (bias, np.sqrt(wander))
    )
    return replace(
        habits,
        turn_bias=turn_bias,
        shift_bias=shift_bias,
        turn_wander=turn_wander,
        shift_wander=shift_wander,
    )
