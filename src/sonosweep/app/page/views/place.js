// Ties the frames to the volume. A place is [x, y, z] among the voxels.
import { goToFrame, mainClip, set, state, usedFrames } from "../core/state.js";

const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
const minus = (a, b) => a.map((value, axis) => value - b[axis]);

/** The place of a [column, row] in a frame, which is given by its first pixel and its two steps. */
const placeOf = ([origin, across, down], [column, row]) =>
  origin.map((start, axis) => start + column * across[axis] + row * down[axis]);

/** The [column, row] in a frame that is nearest to a place. */
function pixelOf([origin, across, down], place) {
  const offset = minus(place, origin);
  const [aa, ad, dd] = [dot(across, across), dot(across, down), dot(down, down)];
  const [a, d] = [dot(offset, across), dot(offset, down)];
  return [(a * dd - d * ad) / (aa * dd - ad * ad), (d * aa - a * ad) / (aa * dd - ad * ad)];
}

/** Where the present frame lies, or null if that is not known. */
const presentFrame = () =>
  state.reconstruction.frames[state.frame - usedFrames(mainClip())[0]] ?? null;

/** Where the three planes meet: on the present frame, or else in the middle of the volume. */
export function crossing() {
  const { size } = state.reconstruction;
  const [frame, middle] = [presentFrame(), size.map((side) => side / 2)];
  const place = frame ? placeOf(frame, state.focus ?? pixelOf(frame, middle)) : middle;
  return place.map((value, axis) => Math.min(Math.max(value, 0), size[axis] - 1));
}

/** Go to the frame that passes nearest to a place. */
export function goToPlace(place) {
  const { frames } = state.reconstruction;
  const away = frames.map((frame) =>
    frame ? Math.hypot(...minus(placeOf(frame, pixelOf(frame, place)), place)) : Infinity,
  );
  const nearest = away.reduce((best, each, at) => (each < away[best] ? at : best), 0);
  goToFrame(usedFrames(mainClip())[0] + nearest);
  set({ focus: pixelOf(frames[nearest], place), playing: false });
}
