// Three planes through the volume, with the structures' edges. They follow the frame, and lead it.
import { $, cleared } from "../core/dom.js";
import { state, throttled, watch } from "../core/state.js";
import { colourOf, structures, surfaces } from "../core/structures.js";
import { Pen, scaleBar } from "../stage/pen.js";
import { crossing, goToPlace } from "./place.js";

// The volume's axes that run across each view, down it, and through it.
const PLANES = [
  [0, 1, 2],
  [2, 1, 0],
  [0, 2, 1],
].map((axes, at) => ({ axes, canvas: $(`plane-${at}`), slice: new OffscreenCanvas(1, 1) }));
const MARGIN = { side: 6, top: 28 };

/** All three are at one scale, and the last has the sweep running up the screen. */
function screenFromVoxel({ axes: [across, down], canvas }) {
  const { size } = state.reconstruction;
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const scale = Math.min(
    ...PLANES.flatMap(({ axes }) => [
      (width - 2 * MARGIN.side) / size[axes[0]],
      (height - 2 * MARGIN.top) / size[axes[1]],
    ]),
  );
  return new DOMMatrix()
    .translate(width / 2, height / 2)
    .scale(scale, down === 2 ? -scale : scale)
    .translate(0.5 - size[across] / 2, 0.5 - size[down] / 2);
}

function tint(pixels, at, rgba) {
  for (let band = 0; band < 3; band++)
    pixels[at + band] += ((rgba[band] - pixels[at + band]) * rgba[3]) / 255;
}

function sliced({ axes: [across, down, through], slice }, level) {
  const [{ size }, { grey }] = [state.reconstruction, state.volume];
  const flow = state.showsFlow && state.volume.flow;
  const strides = [1, size[0], size[0] * size[1]];
  const image = new ImageData(size[across], size[down]);
  const pixels = image.data;
  for (let row = 0, at = 0; row < image.height; row++) {
    let voxel = level * strides[through] + row * strides[down];
    for (let column = 0; column < size[across]; column++, at += 4, voxel += strides[across]) {
      pixels[at] = pixels[at + 1] = pixels[at + 2] = grey[voxel];
      pixels[at + 3] = 255;
      if (flow && flow[voxel]) tint(pixels, at, state.colours.flow[flow[voxel]]);
    }
  }
  Object.assign(slice, { width: image.width, height: image.height })
    .getContext("2d")
    .putImageData(image, 0, 0);
  return slice;
}

/** The line in which a plane cuts a surface: a piece for each triangle that has corners on both sides. */
function cut({ points, triangles }, [across, down, through], level) {
  const path = new Path2D();
  for (let first = 0; first < triangles.length; first += 3) {
    let isStarted = false;
    for (let side = 0; side < 3; side++) {
      const a = 3 * triangles[first + side];
      const b = 3 * triangles[first + ((side + 1) % 3)];
      if (points[a + through] < level === points[b + through] < level) continue;
      const share = (level - points[a + through]) / (points[b + through] - points[a + through]);
      const [x, y] = [across, down].map(
        (axis) => points[a + axis] + share * (points[b + axis] - points[a + axis]),
      );
      path[isStarted ? "lineTo" : "moveTo"](x, y);
      isStarted = true;
    }
  }
  return path;
}

function drawPlane(plane, place) {
  const [across, down, through] = plane.axes;
  const [view, matrix, level] = [
    cleared(plane.canvas),
    screenFromVoxel(plane),
    Math.round(place[through]),
  ];
  const { size, voxel_mm: voxelMm } = state.reconstruction;
  view.context.save();
  view.context.transform(matrix.a, 0, 0, matrix.d, matrix.e, matrix.f);
  view.context.drawImage(sliced(plane, level), -0.5, -0.5);
  view.context.restore();

  const pen = new Pen(view.context, matrix);
  const hairline = { width: 1, rim: "#0000" };
  pen.line(
    [
      [place[across], -0.5],
      [place[across], size[down] - 0.5],
    ],
    "#3fd0c070",
    hairline,
  );
  pen.line(
    [
      [-0.5, place[down]],
      [size[across] - 0.5, place[down]],
    ],
    "#3fd0c070",
    hairline,
  );
  for (const surface of state.showsOutlines ? surfaces() : []) {
    pen.stroke(cut(surface, plane.axes, level), colourOf(surface.label), { rim: "#0000" });
  }
  scaleBar(view, matrix.a / voxelMm);
}

const redraw = throttled(() => {
  for (const plane of PLANES) {
    if (state.volume && plane.canvas.clientWidth) drawPlane(plane, crossing());
    else cleared(plane.canvas);
  }
});

for (const plane of PLANES) {
  const {
    canvas,
    axes: [across, down, through],
  } = plane;
  canvas.onpointerdown = (event) => {
    canvas.setPointerCapture(event.pointerId);
    canvas.onpointermove(event);
  };
  canvas.onpointermove = (event) => {
    if (!canvas.hasPointerCapture(event.pointerId)) return;
    const { x, y } = screenFromVoxel(plane)
      .inverse()
      .transformPoint({ x: event.offsetX, y: event.offsetY });
    goToPlace(crossing().with(across, x).with(down, y));
  };
  canvas.onwheel = (event) => {
    event.preventDefault();
    goToPlace(crossing().with(through, crossing()[through] + 2 * Math.sign(event.deltaY)));
  };
  new ResizeObserver(redraw).observe(canvas);
}

watch(
  () => [
    state.volume,
    state.measured,
    structures(),
    state.frame,
    state.focus,
    state.showsOutlines,
    state.showsFlow,
  ],
  redraw,
);
