// Keeps what the server makes of the work in step with it, one request at a time.
import { ask, GONE, inStudy, request } from "./api.js";
import { report } from "./messages.js";
import { withProgress } from "./progress.js";
import { clipOf, isExamined, mainClip, readingOf, set, state, watch } from "./state.js";

/** All that the reconstruction rests on. Outlines and distances are no part of it. */
function setup() {
  const { file, reading, scale } = mainClip();
  return JSON.stringify([
    file,
    reading,
    scale,
    scale.cross.map((other) => clipOf(other).reading.frames),
  ]);
}

let lookedUp = null; // the setup that state.reconstruction is for
let isSettling = false;

/** The server's answer, or else its refusal as `problem`. */
function answerTo(path, body = state.work) {
  return ask("POST", inStudy(path), body).catch((problem) => {
    if (problem.status === GONE) throw problem;
    return { problem };
  });
}

export async function reconstruct() {
  const found = await withProgress("Reconstructing", () =>
    ask("POST", inStudy("reconstruct"), state.work),
  );
  adopt(found, setup());
}

/** Fetch the reconstruction of this setup, if one was made earlier. */
export async function lookUp() {
  const asked = setup();
  const found = await answerTo("reconstruction");
  if (asked === setup()) adopt(found?.problem ? null : found, asked);
}

function adopt(reconstruction, itsSetup) {
  lookedUp = itsSetup;
  set({ reconstruction, volume: null, measured: {}, distances: null });
}

async function examine(clip) {
  const reading = readingOf(clip);
  const found = await answerTo(`files/${clip.file}/examine`, reading);
  set({ examined: { ...state.examined, [clip.file]: { ...found, of: JSON.stringify(reading) } } });
}

/** Set what `fetchChanges` gives, unless the reconstruction has been replaced meanwhile. */
async function forThisReconstruction(fetchChanges) {
  const { reconstruction } = state;
  const changes = await fetchChanges();
  if (reconstruction === state.reconstruction) set(changes);
}

const bytesOf = async (path) => (await request("POST", inStudy(path), state.work)).arrayBuffer();
const withMeasured = (result) => ({ measured: { ...state.measured, [result.of.label]: result } });

async function volume() {
  const { size, has_flow: hasFlow } = state.reconstruction;
  const [bytes, count] = [await bytesOf("voxels"), size[0] * size[1] * size[2]];
  const flow = hasFlow ? new Uint8Array(bytes, count) : null;
  return { volume: { grey: new Uint8Array(bytes, 0, count), flow } };
}

/** The old surface stays in view until the new one has come. */
async function numbers(structure) {
  const found = await answerTo(`structures/${structure.label}`);
  const surface = found.problem ? null : state.measured[structure.label]?.surface;
  return withMeasured({ ...found, of: structure, surface, lacksSurface: !found.problem });
}

/** The number of points, their places among the voxels, and then the corners of triangles. */
async function surface(result) {
  const bytes = await bytesOf(`structures/${result.of.label}/surface`);
  const [count] = new Uint32Array(bytes, 0, 1);
  const points = new Float32Array(bytes, 4, 3 * count);
  const triangles = new Uint32Array(bytes, 4 + points.byteLength);
  return withMeasured({ ...result, surface: { points, triangles }, lacksSurface: false });
}

async function distances(of) {
  return { distances: { of, found: await answerTo("distances") } };
}

/** The most urgent request, or nothing if all is in step. */
function nextTask() {
  const unexamined = state.work.clips.find((clip) => !isExamined(clip));
  if (lookedUp !== setup()) return lookUp;
  if (unexamined) return () => examine(unexamined);
  if (!state.reconstruction) return null;
  const clip = mainClip();
  const outlined = clip.structures.filter((each) => each.outlines.length);
  const unmeasured = outlined.find((each) => state.measured[each.label]?.of !== each);
  const unshaped = outlined
    .map((each) => state.measured[each.label])
    .find((each) => each?.lacksSurface);
  const task =
    (!state.volume && volume) ||
    (state.distances?.of !== clip.distances && (() => distances(clip.distances))) ||
    (unmeasured && (() => numbers(unmeasured))) ||
    (unshaped && (() => surface(unshaped)));
  return task && (() => forThisReconstruction(task));
}

async function settle() {
  if (isSettling) return;
  isSettling = true;
  document.body.ariaBusy = "true";
  try {
    for (let task; (task = nextTask());) await task();
  } catch (error) {
    report(error);
  }
  isSettling = false;
  document.body.ariaBusy = "false";
  if (state.step === "measure" && !state.reconstruction) set({ step: "scale" });
}

watch(
  () => [state.work, state.reconstruction],
  () => {
    if (state.reconstruction && lookedUp !== setup()) adopt(null, null); // no number outlives its poses
    settle();
  },
);
