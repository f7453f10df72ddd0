"""The probe's path, and its speed and quality along the sweep."""

import numpy as np

from sonosweep.core.arrays import Floats
from sonosweep.core.geometry import transform_points
from sonosweep.core.runs import runs
from sonosweep.core.status import FrameStatus
from sonosweep.core.tracked_sweep import TrackedSweep
from sonosweep.report.svg import WIDTH_PX, Axis, dot, frame, line, patch, svg, text
from sonosweep.volume.grid import mean_axes

_LINE, _FRAMES = "#1f5fa8", "#aab2bd"
STATUS_COLOURS = {
    FrameStatus.REPEATED: "#c9ced6",
    FrameStatus.TOO_FAST: "#f2b134",
    FrameStatus.NO_CONTACT: "#e2695f",
    FrameStatus.NO_POSE: "#a68ad4",
}


def path_svg(scan: TrackedSweep) -> str:
    """Some of the frames and the path of their centre, seen from the probe and from the side."""
    poses, centre = scan.usable_poses, scan.region.centre_mm
    axes = mean_axes(poses)
    low, high = scan.region.points_mm.min(axis=0), scan.region.points_mm.max(axis=0)
    path = transform_points(poses, [centre])[:, 0] @ axes
    some = poses[np.unique(np.linspace(0, len(poses) - 1, 30).round().astype(int))]
    views = (("Seen from the probe", "Across (mm)"), ("Seen from the side", "Depth (mm)"))
    parts, size_px = [], np.array([400, 280])
    for axis, (title, label) in enumerate(views):
        ends = np.array([centre, centre])
        ends[:, axis] = low[axis], high[axis]
        frames = (transform_points(some, ends) @ axes - path[0])[..., [2, axis]]
        middles = (path - path[0])[:, [2, axis]]
        points = np.vstack([*frames, middles])
        least, most = points.min(axis=0), points.max(axis=0)
        reach = 0.55 * size_px * max(*(most - least) / size_px, 1e-3)  # one scale for both axes
        across, down = ((least + most) / 2 + [-reach, reach]).T.tolist()
        left, rows = 70 + axis * WIDTH_PX / 2, (30, 30 + size_px[1])
        x = Axis("Along the sweep (mm)", tuple(across), (left, left + size_px[0]))
        y = Axis(label, tuple(down), rows if axis else rows[::-1])
        parts += [line(x.px(each[:, 0]), y.px(each[:, 1]), _FRAMES, 1) for each in frames]
        parts += [line(x.px(middles[:, 0]), y.px(middles[:, 1]), _LINE, 2), frame(x, y)]
        parts += [dot(float(x.px(0)), float(y.px(0)), _LINE), text(left + 200, 20, title)]
    parts += [dot(WIDTH_PX - 60, 15, _LINE), text(WIDTH_PX - 50, 20, "start", "start")]
    return svg("Frames and the path of their centre", 360, parts)


def quality_svg(scan: TrackedSweep) -> str:
    """Speed, echo and position error for each frame, with the doubtful frames shaded."""
    trajectory = scan.trajectory
    usable = np.flatnonzero(trajectory.usable)
    speeds = np.linalg.norm(np.diff(trajectory.centres_mm[usable], axis=0), axis=1)
    speed = "Speed\n(mm a frame)"
    if trajectory.times_s is not None and (np.diff(trajectory.times_s[usable]) > 0).all():
        speeds, speed = speeds / np.diff(trajectory.times_s[usable]), "Speed\n(mm/s)"
    every = np.arange(len(trajectory))
    curves = [(speed, usable[1:], speeds), ("Echo\n(grey level)", every, _echo(scan))]
    if trajectory.sd_mm is not None:
        curves.append(("Position error\n(mm, RMS)", every, trajectory.sd_mm))
    status, parts = np.array(trajectory.status), []
    doubts = [word for word in STATUS_COLOURS if word in trajectory.status]
    for row, (label, frames, values) in enumerate(curves):
        top, bottom = 30 + 130 * row, 140 + 130 * row
        x = Axis("Frame" * (row == len(curves) - 1), (-0.5, every[-1] + 0.5), (90, WIDTH_PX - 20))
        y = Axis(label, (0, max(1.15 * values.max(), 1e-3)), (bottom, top))
        for word in doubts:
            for start, stop in x.px(np.subtract(runs(status == word), 0.5)):
                parts.append(patch(start, top, stop, bottom, STATUS_COLOURS[word]))
        parts += [line(x.px(frames), y.px(values), _LINE, 1.6), frame(x, y, least_x_step=1)]
    for place, word in enumerate(doubts):
        left = WIDTH_PX - 20 - 115 * (len(doubts) - place)
        parts.append(patch(left, 8, left + 20, 22, STATUS_COLOURS[word]))
        parts.append(text(left + 26, 20, word.replace("_", " "), "start"))
    return svg("Speed, echo and position error by frame", 60 + 130 * len(curves), parts)


def _echo(scan: TrackedSweep) -> Floats:
    """The mean grey level of each frame's scanned region, which drops where contact is poor."""
    pixels = np.flatnonzero(scan.region.mask)
    some = pixels[:: len(pixels) // 2000 | 1]
    return np.array([frame.take(some).mean() for frame in scan.sweep.frames])
