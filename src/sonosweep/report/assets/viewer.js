// Shows the embedded volume with NiiVue. Without WebGL 2 the page keeps its still slices.
const element = (id) => document.getElementById(id);

async function embeddedVoxels() {
  const packed = await fetch("data:application/gzip;base64," + element("voxels").textContent);
  const unpacked = packed.body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(unpacked).arrayBuffer());
}

async function showVolume() {
  const facts = JSON.parse(element("facts").textContent);
  const side = facts.voxel_mm;
  element("viewer").hidden = false;
  const viewer = new niivue.Niivue({
    backColor: [0, 0, 0, 1],
    crosshairColor: [1, 0.75, 0.2, 0.7],
    crosshairWidth: 0.5,
    clipPlaneColor: [0, 0, 0, 0],
    dragAndDropEnabled: false,
    isOrientationTextVisible: false, // a sweep does not know the patient's left from right
    multiplanarLayout: niivue.MULTIPLANAR_TYPE.GRID,
    multiplanarShowRender: niivue.SHOW_RENDER.ALWAYS,
    multiplanarPadPixels: 6,
  });
  await viewer.attachToCanvas(element("canvas"));

  // A quarter turn about x, so that depth runs down the screen as it does on the scanner.
  const turned = [side, 0, 0, 0, 0, 0, side, 0, 0, -side, 0, 0, 0, 0, 0, 1];
  const unsignedBytes = 2;
  const file = niivue.NVImage.createNiftiArray(
    facts.size, [side, side, side], turned, unsignedBytes, await embeddedVoxels());
  await viewer.loadFromArrayBuffer(file.buffer, "volume.nii");
  [viewer.volumes[0].cal_min, viewer.volumes[0].cal_max] = facts.window;
  viewer.updateGLVolume();
  viewer.setRenderAzimuthElevation(35, 25);

  viewer.onLocationChange = ({ mm }) => {
    const index = [mm[0] / side, -mm[2] / side, mm[1] / side, 1];
    const world = facts.world_from_index.map(
      (row) => row.reduce((sum, entry, column) => sum + entry * index[column], 0).toFixed(1));
    element("place").textContent = `x, y, z = ${world.join(", ")} mm`;
  };
  element("view").onchange = ({ target }) => viewer.setSliceType(niivue.SLICE_TYPE[target.value]);
  element("cut").onchange = () => viewer.setClipPlane([element("cut").checked ? 0 : 2, 0, 0]);
  element("cut").onchange();
  viewer.createOnLocationChange();
  element("stills").open = false;
}

showVolume().then(
  () => { document.body.dataset.viewer = "ready"; },
  (error) => {
    console.warn(error);
    element("viewer").hidden = true;
    document.body.dataset.viewer = "stills";
  });
