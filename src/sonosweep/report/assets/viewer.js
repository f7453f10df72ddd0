// Shows the embedded volume with NiiVue. Without WebGL 2 the page keeps its still slices.
const element = (id) => document.getElementById(id);

async function embeddedVoxels(number) {
  const text = document.querySelectorAll(".voxels")[number].textContent;
  const packed = await fetch("data:application/gzip;base64," + text);
  const unpacked = packed.body.pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(unpacked).arrayBuffer());
}

// A layer's voxels as red, green, blue and opacity.
function coloured(voxels, palette) {
  const words = new Uint32Array(Uint8Array.from(palette.flat()).buffer);
  return new Uint8Array(Uint32Array.from(voxels, (value) => words[value]).buffer);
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
  const [unsignedBytes, rgbaBytes] = [2, 2304];
  const load = (type, voxels) => viewer.loadFromArrayBuffer(
    niivue.NVImage.createNiftiArray(facts.size, [side, side, side], turned, type, voxels).buffer,
    "volume.nii");
  await load(unsignedBytes, await embeddedVoxels(0));
  const switches = document.querySelectorAll(".layer");
  for (const [place, layer] of [...facts.layers.entries()].reverse()) { // the first lies on top
    await load(rgbaBytes, coloured(await embeddedVoxels(place + 1), layer.palette));
    const number = viewer.volumes.length - 1;
    switches[place].onchange = ({ target }) => viewer.setOpacity(number, Number(target.checked));
    switches[place].onchange({ target: switches[place] });
  }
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

  const goTo = ([x, y, z]) => {
    viewer.scene.crosshairPos = viewer.mm2frac([x * side, z * side, -y * side]);
    viewer.drawScene();
    viewer.createOnLocationChange();
  };
  document.querySelectorAll(".find").forEach((button, row) => {
    button.hidden = !facts.middles[row];
    button.onclick = () => {
      goTo(facts.middles[row]);
      element("viewer").scrollIntoView({ block: "nearest" });
    };
  });
  goTo(facts.middles[0] ?? facts.size.map((count) => (count - 1) / 2));
  element("stills").open = false;
}

showVolume().then(
  () => { document.body.dataset.viewer = "ready"; },
  (error) => {
    console.warn(error);
    element("viewer").hidden = true;
    document.body.dataset.viewer = "stills";
  });
