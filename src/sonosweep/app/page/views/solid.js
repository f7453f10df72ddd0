// The structures in 3D, within the tissue, through NiiVue. Without WebGL 2 the view says so.
/* global niivue */
import { $ } from "../core/dom.js";
import { state, watch } from "../core/state.js";
import { colourOf, surfaces } from "../core/structures.js";
import { isDrawing } from "../stage/stage.js";

const MAX_SIDE = 128; // voxels; the tissue is only a backdrop here
const PAUSE_MS = 400;
const NO_TISSUE = -1; // a cut at this depth leaves none
const UNSIGNED_BYTES = 2; // NIfTI's code

let viewer = null;
let timer = null;
let queue = Promise.resolve();
let [shownVolume, shownSurfaces] = [null, []];

async function attach() {
  const made = new niivue.Niivue({
    backColor: [0, 0, 0, 1],
    clipPlaneColor: [0, 0, 0, 0],
    dragAndDropEnabled: false,
    isOrientationTextVisible: false, // a sweep does not know the patient's left from right
    loadingText: "",
    meshXRay: 0.25,
    logLevel: "error",
    sliceType: niivue.SLICE_TYPE.RENDER,
    clipPlaneHotKey: "",
    cycleClipPlaneHotKey: "",
    viewModeHotKey: "",
  });
  await made.attachToCanvas($("solid"));
  made.setScale(0.8);
  made.setRenderAzimuthElevation(35, 25);
  return made;
}

/** Every so-many-th voxel, as a NIfTI file that is turned so that depth runs down the screen. */
function coarseFile({ grey }, { size, voxel_mm: voxelMm }) {
  const step = Math.ceil(Math.max(...size) / MAX_SIDE);
  const sides = size.map((side) => Math.ceil(side / step));
  const voxels = new Uint8Array(sides[0] * sides[1] * sides[2]);
  for (let z = 0, at = 0; z < size[2]; z += step) {
    for (let y = 0; y < size[1]; y += step) {
      for (let x = 0; x < size[0]; x += step) voxels[at++] = grey[(z * size[1] + y) * size[0] + x];
    }
  }
  const mm = step * voxelMm;
  const turned = [mm, 0, 0, 0, 0, 0, mm, 0, 0, -mm, 0, 0, 0, 0, 0, 1];
  return niivue.NVImage.createNiftiArray(sides, [mm, mm, mm], turned, UNSIGNED_BYTES, voxels)
    .buffer;
}

function meshOf({ label, points, triangles }, mm) {
  const turned = points.map((_, at) => mm * [points[at], points[at + 1], -points[at - 1]][at % 3]);
  const colour = [1, 3, 5].map((at) => parseInt(colourOf(label).slice(at, at + 2), 16));
  return new niivue.NVMesh(
    turned,
    triangles,
    "",
    new Uint8Array([...colour, 255]),
    1,
    true,
    viewer.gl,
  );
}

async function update() {
  const { volume, reconstruction } = state;
  if (!volume || !$("no-solid").hidden) return;
  viewer ??= await attach();
  if (volume !== shownVolume) {
    for (const old of [...viewer.volumes]) viewer.removeVolume(old);
    await viewer.loadFromArrayBuffer(coarseFile(volume, reconstruction), "volume.nii");
    Object.assign(viewer.volumes[0], { cal_min: 0.5, cal_max: 255 });
    viewer.updateGLVolume();
    shownVolume = volume;
  }
  const now = surfaces();
  if (
    now.length !== shownSurfaces.length ||
    now.some((each, at) => each.points !== shownSurfaces[at].points)
  ) {
    for (const old of viewer.meshes) old.unloadMesh(viewer.gl);
    viewer.meshes = now.map((surface) => meshOf(surface, reconstruction.voxel_mm));
    shownSurfaces = now;
  }
  cutOpen(now.find((each) => each.label === state.label) ?? now[0], reconstruction.size);
}

/** Cut the tissue across the sweep, through the middle of a structure, so that this stands out. */
function cutOpen(surface, size) {
  const along = surface?.points.filter((_, at) => at % 3 === 2) ?? [size[2] / 2];
  const middle = along.reduce((sum, z) => sum + z, 0) / along.length;
  viewer.setClipPlane([$("tissue").checked ? 0.5 - middle / size[2] : NO_TISSUE, 0, 0]);
}

function updateInTurn() {
  queue = queue
    .then(update)
    .catch((error) => {
      console.warn(error);
      $("no-solid").hidden = false;
    })
    .finally(() => {
      $("solid").ariaBusy = timer !== null;
    });
}

/** Without a graphics card one picture can take a quarter of a second, so it waits for a pause. */
function updateInAPause() {
  $("solid").ariaBusy = true;
  clearTimeout(timer);
  timer = setTimeout(() => {
    timer = null;
    if (isDrawing()) updateInAPause();
    else updateInTurn();
  }, PAUSE_MS);
}

for (const type of ["pointermove", "keydown", "wheel"]) {
  addEventListener(type, ({ target }) => timer && target !== $("solid") && updateInAPause());
}
$("tissue").onchange = updateInTurn;
watch(() => [state.volume, state.label, ...surfaces().map((each) => each.points)], updateInAPause);
