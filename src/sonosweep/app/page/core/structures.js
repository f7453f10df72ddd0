// The structures of the measured clip, and the changes that the user can make to them.
import { ask, inStudy } from "./api.js";
import { areaOf, centreOf } from "./masks.js";
import { withProgress } from "./progress.js";
import { goToFrame, mainClip, set, state } from "./state.js";
import { changeClip } from "./work.js";

export const colourOf = (label) => state.colours.labels[(label - 1) % state.colours.labels.length];
export const structures = () => mainClip().structures;
export const structureOf = (label) => structures().find((each) => each.label === label);
export const chosen = () => structureOf(state.label) ?? structures().at(-1);
export const outlineOn = (structure, frame) =>
  structure?.outlines.find((each) => each.frame === frame);
export const canFollow = (structure) => Boolean(structure?.outlines.some((each) => each.is_drawn));

/** The surface of each structure that has one, with its label. */
export const surfaces = () =>
  structures()
    .filter((each) => each.outlines.length)
    .map(({ label }) => ({ label, ...state.measured[label]?.surface }))
    .filter((each) => each.points);

export function blank() {
  let label = 1;
  while (structureOf(label)) label++;
  return {
    label,
    name: `Structure ${label}`,
    outlines: [],
    ends: [null, null],
    doubts: null,
    is_vessel: false,
  };
}

/** Add a structure or replace the one with its label, and choose it. */
export function put(structure) {
  const others = structures().filter((each) => each.label !== structure.label);
  changeClip(mainClip(), { structures: [...others, structure].sort((a, b) => a.label - b.label) });
  set({ label: structure.label, showsOutlines: true });
}

export function remove(label) {
  changeClip(mainClip(), { structures: structures().filter((each) => each.label !== label) });
}

/** Choose a structure, and show it where it is largest. */
export function visit(structure) {
  set({ label: structure.label });
  const [largest] = structure.outlines.toSorted((a, b) => areaOf(b.mask) - areaOf(a.mask));
  if (!largest) return;
  goToFrame(largest.frame);
  set({ focus: centreOf(largest.mask) });
}

/** Make a mask the chosen structure's outline on a frame. Null erases that. */
export function draw(frame, mask) {
  const structure = chosen() ?? blank();
  if (!mask && !outlineOn(structure, frame)) return;
  const others = structure.outlines.filter((each) => each.frame !== frame);
  const ends = structure.ends.map((at, end) => (isBeyond(structure, end, frame) ? null : at));
  putOutlines({ ...structure, ends }, mask ? [...others, { frame, mask, is_drawn: true }] : others);
  if (mask) set({ focus: centreOf(mask) });
}

export const eraseHere = () => draw(state.frame, null);

/** Make this frame the chosen structure's first (end 0) or last (end 1). Following stops there. */
export function endHere(end) {
  const structure = { ...chosen(), ends: chosen().ends.with(end, state.frame) };
  putOutlines(
    structure,
    structure.outlines.filter(({ frame }) => !isBeyond(structure, end, frame)),
  );
}

const isBeyond = ({ ends }, end, frame) =>
  ends[end] !== null && (end ? frame > ends[1] : frame < ends[0]);

/** The doubts about outlines that were found last as long as one of those does. */
function putOutlines(structure, outlines) {
  const doubts = outlines.every((each) => each.is_drawn) ? null : structure.doubts;
  put({ ...structure, doubts, outlines: outlines.toSorted((a, b) => a.frame - b.frame) });
}

/** Outline what lies at a point of this frame, as the chosen structure if that is still empty. */
export async function grow([column, row]) {
  const structure = chosen()?.outlines.length === 0 ? chosen() : blank();
  const body = { work: state.work, seed: [state.frame, column, row] };
  const found = await withProgress("Finding its edge", () => ask("POST", inStudy("seed"), body));
  put({ ...structure, ...found, ends: [null, null] });
  set({ focus: [column, row] });
}

/** Carry the outlines that were drawn or corrected through the sweep, in place of the others. */
export async function follow() {
  const structure = chosen();
  if (!canFollow(structure)) return;
  const path = inStudy(`structures/${structure.label}/follow`);
  put({ ...structure, ...(await withProgress("Following", () => ask("POST", path, state.work))) });
}
