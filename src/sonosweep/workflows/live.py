"""Tracks an OpenIGTLink stream while it is recorded, and reconstructs it when it ends."""

import json
import time
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sonosweep.calibration.probe import Probe
from sonosweep.core.arrays import Bytes
from sonosweep.core.errors import InputError, require_positive
from sonosweep.core.region import Region
from sonosweep.core.sweep import Sweep
from sonosweep.core.trajectory import NO_CONTACT, NO_POSE, OK, REPEATED, TOO_FAST
from sonosweep.io.igtl_sockets import POLL_S, Address
from sonosweep.io.nrrd import write_sweep
from sonosweep.io.output import whole_outputs
from sonosweep.speckle.region import find_region
from sonosweep.tracking.sweeps import Direction, Method, Scale
from sonosweep.tracking.tracker import Pose, Tracker
from sonosweep.tracking.tracker_finish import part_of, scanned_part, track_recording
from sonosweep.workflows.live_recording import OTHER_SETTINGS, Intake, Recording, checked_spacing
from sonosweep.workflows.live_view import View
from sonosweep.workflows.reconstruct import (
    Reconstruction,
    VolumeSettings,
    output_names,
    write_reconstruction,
)
from sonosweep.workflows.sweeps import PathName
from sonosweep.workflows.track import as_probe

FRAMES_FILE = "frames.nrrd"
FINISHING = "finishing"
CUES = {
    OK: "Tracking",
    TOO_FAST: "TOO FAST: slow down",
    NO_CONTACT: "NO CONTACT: keep the whole probe on the skin",
    NO_POSE: "Waiting for moving echoes",
    REPEATED: "The picture is frozen",
    OTHER_SETTINGS: "SETTINGS CHANGED: frames are dropped until they are restored",
    "no_source": "Waiting for the source",
    "no_frames": "Connected, but no usable frames are coming",
    "behind": "Recording; the live view is catching up",
    FINISHING: "The frames are saved; reconstructing",
}
_CUE_FRAMES = 20  # a warning stays up for this many frames, so that it can be read
_LATE_S = 1.0


@dataclass(frozen=True, kw_only=True)
class LiveState:
    """How a session stands. `cue` is a key of `CUES`, and `received` is `used + dropped`.

    `pose` is the newest, and `delay_s` the time from its frame's arrival until it was sent.
    `listening` is the address for viewers.
    """

    cue: str
    received: int
    used: int
    dropped: int
    pose: Pose | None
    delay_s: float | None
    listening: str | None

    @property
    def advice(self) -> str:
        """The cue in words."""
        return CUES[self.cue]


def live(
    source: str | int,
    output: PathName,
    probe: Probe | PathName | None = None,
    *,
    listen: str | int | None = None,
    stop_after: int | None = None,
    stop: Event | None = None,
    watcher: Callable[[LiveState], None] | None = None,
    spacing_mm: ArrayLike | None = None,
    crop: tuple[int, int, int, int] | None = None,
    device: str | None = None,
    wait_s: float = 20.0,
    max_gb: float = 8.0,
    length_mm: float | None = None,
    length_sd_mm: float | None = None,
    direction: Direction | None = None,
    method: Method = "joint",
    same_settings: bool = False,
    overwrite: bool = False,
    **volume: Any,
) -> Reconstruction:
    """Record and track a stream, then write its frames and what `reconstruct` writes.

    The frames are saved first, and stay if the rest is refused. The keywords not named below are
    those of `reconstruct`; `length_mm` and `method` bear only on the final result.

    Args:
        source: The OpenIGTLink image server, as "HOST:PORT" or a port on this machine.
        listen: Where to serve viewers: a port on this machine alone, or "HOST:PORT".
        stop_after: End after receiving this many frames. `stop` and Ctrl-C end it too.
        watcher: Called with each new pose, and ten times a second when there is none.
        spacing_mm: The pixel size (x, y), in place of the stream's.
        crop: Left, top, right and bottom of the box in which to look for the scanned region.
        device: The name of the images to take; by default that of the first.
        wait_s: End when the source has been out of reach for this long.
        max_gb: End when the frames take this much disk space.
    """
    if (calibration := as_probe(probe)) is None:
        raise InputError(
            "Speckle gives distance only in beam widths, and live tracking has no scale.",
            hint="Give a calibration with --probe probe.json (see `sonosweep calibrate`).",
        )
    scale = Scale(
        probe=calibration, length_mm=length_mm, length_sd_mm=length_sd_mm, direction=direction
    )
    intake = Intake(
        source=Address.of(source),
        probe=calibration,
        same_settings=same_settings,
        spacing_mm=checked_spacing(spacing_mm),
        crop=None if crop is None else (crop[0], crop[1], crop[2], crop[3]),
        device=device,
        stop_after=None
        if stop_after is None
        else int(require_positive(stop_after, "--stop-after")),
        wait_s=require_positive(wait_s, "--wait"),
        max_bytes=require_positive(max_gb, "--max-gb") * 1e9,
    )
    settings, folder = VolumeSettings(**volume), Path(output)
    with ExitStack() as stack:
        view = None if listen is None else View(Address.of(listen))
        if view:
            stack.callback(view.viewers.close)
        with whole_outputs(folder, [FRAMES_FILE, *output_names()], overwrite) as scratch:
            recording = stack.enter_context(closing(Recording(intake, scratch.parent)))
            session = _Session(recording, intake, direction, view, watcher)
            failure = session.run(stop or Event())
            sweep = recording.sweep()
            _black_out(sweep, session.statuses, session.region)
            write_sweep(sweep, scratch / FRAMES_FILE)
        try:
            if failure := failure or recording.error:
                raise failure
            session.report(FINISHING)
            with whole_outputs(folder, output_names(), overwrite) as scratch:
                trajectory = track_recording(sweep, scale, session.statuses, method)
                done = write_reconstruction(sweep, trajectory, scratch, settings)
                done.summary["stream"] = recording.account() | {"delay_ms": session.delays_ms()}
                (scratch / "summary.json").write_text(json.dumps(done.summary, indent=2) + "\n")
        except (InputError, OSError) as error:
            cause = error if isinstance(error, InputError) else InputError(f"{error.strerror}.")
            saved = f"The {len(sweep)} frames are saved in {folder / FRAMES_FILE}."
            raise InputError(cause.message, f"{cause.hint} {saved}".strip()) from error
        if view:
            view.show_volume(done.volume)
            view.show_cue(f"Finished. {done.summary['headline']}")
    return done


class _Session:
    """Follows a recording with a tracker. If it falls behind, the frames wait on the disk."""

    def __init__(
        self,
        recording: Recording,
        intake: Intake,
        direction: Direction | None,
        view: View | None,
        watcher: Callable[[LiveState], None] | None,
    ) -> None:
        self.statuses: list[str] = []
        self._recording, self._probe, self._direction = recording, intake.probe, direction
        self._view, self._watcher = view, watcher
        self._tracker: Tracker | None = None
        self._unplaced: deque[Bytes] = deque()
        self._delays_s: list[float] = []
        self._pose: Pose | None = None
        self._shown_cue = ""

    @property
    def region(self) -> Region | None:
        return self._tracker.region if self._tracker else None

    def run(self, stop: Event) -> Exception | None:
        """Follow until the end. A failure is returned, so that the frames can be saved first."""
        try:
            with suppress(KeyboardInterrupt):
                self._follow(stop)
        except Exception as error:
            return error
        return None

    def delays_ms(self) -> dict[str, float] | None:
        """From a frame's arrival until its pose was sent."""
        if not self._delays_s:
            return None
        figures = np.percentile(self._delays_s, [50, 95, 100]) * 1000
        return dict(zip(("median", "p95", "max"), figures.round(1).tolist(), strict=True))

    def report(self, cue: str) -> None:
        """Tell the viewers and the watcher how things stand."""
        if self._view:
            self._view.viewers.admit()
            if cue != self._shown_cue:
                self._view.show_cue(CUES[cue])
        self._shown_cue = cue
        if self._watcher:
            used, dropped = len(self._recording), sum(list(self._recording.dropped.values()))
            state = LiveState(
                cue=cue,
                received=used + dropped,
                used=used,
                dropped=dropped,
                pose=self._pose,
                delay_s=self._delays_s[-1] if self._delays_s else None,
                listening=str(self._view.viewers.address) if self._view else None,
            )
            self._watcher(state)

    def _follow(self, stop: Event) -> None:
        recording, number = self._recording, 0
        while not stop.is_set() and not (recording.ended and number == len(recording)):
            frame = recording.frame(number, POLL_S)
            if frame is None:
                self.report(self._cue(number))
                continue
            self._tracker = self._tracker or self._new_tracker()
            self._unplaced.append(frame)
            if pose := self._tracker.push(frame, recording.times_s[number]):
                self._publish(pose)
            number += 1
            self.report(self._cue(number))
        recording.stop()
        for pose in self._tracker.flush() if self._tracker else ():
            self._publish(pose)
            self.report(self._shown_cue)

    def _new_tracker(self) -> Tracker:
        first = self._recording.first
        assert first is not None
        return Tracker(
            self._probe,
            first.mm_from_px.diagonal(),
            direction=self._direction,
            same_settings=True,  # the recording has seen to that
            crop=first.window_px,
            shear_mm=first.shear_mm,
            keep_frames=False,
        )

    def _publish(self, pose: Pose) -> None:
        frame, self._pose = self._unplaced.popleft(), pose
        self.statuses.append(pose.status)
        self._delays_s.append(time.monotonic() - self._recording.arrivals_s[pose.number])
        if self._view:
            self._view.show_frame(frame, pose, self.region, self._recording.epoch_s + pose.time_s)

    def _cue(self, pushed: int) -> str:
        recording, now_s = self._recording, time.monotonic()
        if pushed < len(recording):
            if now_s - recording.arrivals_s[pushed] > _LATE_S:
                return "behind"
        elif not recording.connected:
            return "no_source"
        elif recording.last_fault == OTHER_SETTINGS:
            return OTHER_SETTINGS
        elif not pushed or now_s - recording.arrivals_s[pushed - 1] > _LATE_S:
            return "no_frames"
        recent = self.statuses[-_CUE_FRAMES:]
        words = (NO_CONTACT, TOO_FAST, OK, REPEATED)
        return next((word for word in words if word in recent), NO_POSE)


def _black_out(sweep: Sweep, statuses: Sequence[str], seen_live: Region | None) -> None:
    """Keep only the scanned region of the frames, since the rest of a screen names the patient."""
    part, region = scanned_part(len(sweep), statuses), seen_live
    try:
        region = find_region(part_of(sweep, part))
    except InputError:  # nothing changes, but a single picture shows its echoes by their grain
        region = region or find_region(part_of(sweep, slice(part.stop - 1, part.stop)))
    for frame in sweep.frames:
        frame *= region.mask
