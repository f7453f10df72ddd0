"""The estimator's statistical constants, each with its unit and its source.

"Simulated" ones were chosen on simulated sweeps. "Real" ones were chosen on the tracked sweeps of
docs/accuracy.md, where `python -m benchmarks.constants` tries each with a scanner left out.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Parameters:
    # How a clip's curve may depart from the model's

    independent_patches: float = 9000
    "What a clip is worth, at most, in learning its curve. Simulated."
    noise_sd: float = 0.05
    "Of the noise beyond a phantom's, in the trial that looks for any. Simulated."
    cusp: float = 0.8
    "How noise blunts the curve. Log speckle correlates as Li2(c) / Li2(1) at an intensity's c."
    unknown_noise_sd: float = 0.3
    "The same with no calibration, where noise and the curve's shape trade off. Real."
    frame_noise_sd: float = 0.1
    "The same for one frame's own noise, as from a jerk or a video's coding. Real."
    lens_ratio: float = 1.6
    "The most that a lens narrows the curve at one depth against another. Fresnel integral."
    tissue_depth_power: float = -2.5
    "Tissue slows decorrelation as the curve's width to this power: most off focus. Simulated."

    # Errors, in terms of a band's unevenness u: its random walk over the root of its range

    steady_unevenness: float = 0.15
    "A steady relative error of distance is u^2 over this. Real."
    max_steady_error: float = 0.15
    "And at most this. Real."
    wild_unevenness: float = 0.04
    "Now and then a steady slope over the picture is as large as u^2 over this. Real."
    wild_chance: float = 0.2
    "The chance of that. Real."
    slide_errors: tuple[float, float, float] = (0.5, 0.7, 0.55)
    "The turn at the picture's radius and the slides, a millimetre and a unit of u. Real."
    anatomy_unevenness: float = 0.06
    "Below this u a band is speckle, and its slides' errors fall as u^2. Real."
    tissue_slope: float = 0.002
    "The least RMS slope of distance over depth that tissue causes. Simulated."
    tissue_tilt_walk: float = 2.0
    "Tissue's effect varies along a sweep, and so raises the tilt's random walk. Simulated."
    feature_errors: tuple[float, float] = (0.08, 0.07)
    "The shares of the features' correction that are wrong, in scale and in slope. Simulated."
    haste_scale_sd: float = 1.0
    "Of the scale, times the square of the safe steps by which steps lie on the tail. Real."
    persistence_scale_sd: float = 0.05
    "Of the scale, for each unit of frame averaging that was undone. Simulated."
    static_scale_sd: float = 0.15
    "Of the scale, for each unit of the texture's power that was static. Simulated."
    focus_sd: float = 0.15
    "Of the depth about which tilt is sensed, over half the picture's depth. Simulated."
    tilt_gain_sd: float = 0.3
    "Relative, of how strongly speckle senses a tilt. Fresnel integral, over lenses."
    coarse_walk: float = 2.5
    "A coarse band's patches err together, so its walk exceeds what they show by this. Real."
    length_depth_sd: float = 0.3
    "Of the depth at which a fan's length was taken, over half the picture's depth. Assumed."
    wrong_probe_chance: float = 0.1
    "That a calibration is not the clip's at all. Assumed."

    # Hands

    sway_rad: float = math.radians(0.35)
    "Of tilt and turn after one millimetre. Real."
    yaw_sway_rad: float = 0.01
    "The same of the yaw, by which a hand steers. Real."
    sway_mm: float = 0.3
    "The same of the slides. Real."
    steady_slide: float = 0.3
    "A steady slide, for each millimetre of travel. Real."
    fan_rad: float = math.radians(22)
    "A deliberate fan. Real: 11 degrees or less in a slide, and 22 and 33 in two fans."
    fan_chance: float = 0.35
    "That a very short sweep is a fan. Assumed."
    fan_travel_mm: float = 22.0
    "The travel over which that chance falls by e. Simulated."
    curved_fan_chance: float = 0.3
    "That a curved probe was fanned, however long the sweep. Real: one of three."
    motor_chance: float = 0.05
    "That a motor moved the probe. Assumed."

    # Two views of one anatomy

    view_strain_sd: float = 0.04
    "By which one view's pressure squeezes the tissue along the beam, against the other's. Assumed."
    view_stretch_sd: float = 0.015
    "Of the tissue across the beam, which a crossing takes for length. Assumed."
    max_view_stretch_sd: float = 0.1
    "Living tissue adds the band's steady error to that, up to this. Real: passes over one limb."
    view_strain_share: float = 0.8
    "Of the strain along the beam, across it: -0.5 under pressure, 1 for a wrong pixel size."
    speckle_lasts: float = 3.4
    "The distance at half correlation in speckle radii, where a search starts. Real: 1.7 to 7."

    # Orientation sensors. All are assumed

    sensor_settling_rad: float = math.radians(0.3)
    "The drift over any sweep, as the sensor's filter settles."
    sensor_drift: float = math.radians(0.05)
    "And for each second."
    gyroscope_drift: float = math.radians(0.3)
    "The same where rates are summed: a phone's gyroscope's bias."
    missed_turn: float = 1.0
    "The share of a steady turn that pictures may miss, and so must not blame on the sensor."
    mounting_sd_rad: float = math.radians(3)
    "By which the sensor sits askew, about each axis."


PARAMETERS = Parameters()
