// Shows the present frame, zooms and pans it, and hands the pointer to the tool in use.
//
// A tool's `press(point, event)` may return a gesture, with `move(point)`, `end()` and `paint(pen)`.
import { $, clamp, cleared } from "../core/dom.js";
import { report } from "../core/messages.js";
import {
  goToFrame,
  mainClip,
  set,
  shownClip,
  shownFile,
  state,
  stepFrames,
  throttled,
  watch,
} from "../core/state.js";
import { pictureOf } from "./frames.js";
import { paintMarks, paintRegion } from "./marks.js";
import { Pen, scaleBar } from "./pen.js";

const REACH = 11; // on the screen, of a handle
const WHEEL_PER_FRAME = 40;
const LOUPE = { radius: 56, power: 4 };

const overlay = $("overlay");
let [zoom, pan] = [1, [0, 0]];
let picture = null; // { bitmap, frame }; the marks are those of its frame
let isDecoding = false;
let gesture = null;
let pointer = null; // where it is in the frame, while it is over the stage

/** The whole screen while the clip is prepared, since the ruler is there; later just the echoes. */
function fittedBox() {
  const region = state.step !== "clip" && state.examined[shownClip().file]?.region?.mask;
  return region || { left: 0, top: 0, width: shownFile().width, height: shownFile().height };
}

export function screenFromFrame() {
  const [box, aspect] = [fittedBox(), shownFile().pixel_aspect];
  const [width, height] = [overlay.clientWidth, overlay.clientHeight];
  const scale = zoom * Math.min((width - 24) / (box.width * aspect), (height - 24) / box.height);
  return new DOMMatrix()
    .translate(width / 2 + pan[0], height / 2 + pan[1])
    .scale(scale * aspect, scale)
    .translate(0.5 - box.left - box.width / 2, 0.5 - box.top - box.height / 2);
}

function inFrame(event) {
  const { x, y } = screenFromFrame()
    .inverse()
    .transformPoint({ x: event.offsetX, y: event.offsetY });
  return [clamp(x, -0.5, shownFile().width - 0.5), clamp(y, -0.5, shownFile().height - 0.5)];
}

/** The length in the frame of one on the screen. */
export const inPixels = (length) => length / screenFromFrame().d;
export const isNear = (a, b) =>
  Math.hypot((a[0] - b[0]) * shownFile().pixel_aspect, a[1] - b[1]) < inPixels(REACH);
export const isDrawing = () => gesture !== null;

let isPictureDue = false;

/** For a change to the picture or the region. The pointer alone needs only `redrawMarks`. */
function redraw() {
  isPictureDue = true;
  redrawMarks();
}

export const redrawMarks = throttled(() => {
  if (!picture || !overlay.clientWidth) return;
  const [matrix, over] = [screenFromFrame(), cleared(overlay)];
  if (isPictureDue) {
    const { context } = cleared($("picture"));
    drawPicture(context, matrix);
    paintRegion(new Pen(context, matrix));
    isPictureDue = false;
  }
  paintOver(new Pen(over.context, matrix));
  const spacing = state.examined[shownClip().file]?.spacing_mm;
  if (spacing) scaleBar(over, matrix.d / spacing[1]);
  if (pointer && state.tool?.magnifies) drawLoupe(over, matrix);
  overlay.dataset.frame = picture.frame;
});

function drawPicture(context, { a, d, e, f }) {
  const { width, height } = shownFile();
  context.drawImage(picture.bitmap, e - a / 2, f - d / 2, a * width, d * height);
}

function paintOver(pen) {
  paintMarks(pen, picture.frame);
  if (gesture) gesture.paint?.(pen);
  else state.tool?.paint?.(pen, pointer);
}

/** The place under the pointer, enlarged beside it. */
function drawLoupe({ context, width, height }, matrix) {
  const { radius, power } = LOUPE;
  const [x, y] = new Pen(context, matrix).onScreen(pointer);
  const centre = [
    x + (x > width / 2 ? -1.7 : 1.7) * radius,
    clamp(y, radius + 4, height - radius - 4),
  ];
  const enlarged = new DOMMatrix()
    .translate(...centre)
    .scale(power)
    .translate(-x, -y)
    .multiply(matrix);
  const lens = new Path2D();
  lens.arc(...centre, radius, 0, 2 * Math.PI);
  context.save();
  context.clip(lens);
  context.fillStyle = "#000";
  context.fill(lens);
  drawPicture(context, enlarged);
  new Pen(context, enlarged).tick(pointer, [radius, 0], "#3fd0c0b0");
  context.restore();
  new Pen(context, new DOMMatrix()).stroke(lens, "#97a4b5");
}

/** Decode one frame at a time, and always the latest, so that fast scrubbing builds no queue. */
async function showFrame() {
  if (isDecoding) return;
  isDecoding = true;
  try {
    for (let asked = null; asked !== pictureOf(state.frame);) {
      const { frame } = state;
      asked = pictureOf(frame);
      picture = { bitmap: await asked, frame };
      redraw();
    }
  } catch (error) {
    report(error);
  }
  isDecoding = false;
}

export function zoomBy(factor, [x, y] = [0, 0]) {
  const change = clamp(zoom * factor, 1, 16) / zoom;
  zoom *= change;
  pan = zoom === 1 ? [0, 0] : [x + (pan[0] - x) * change, y + (pan[1] - y) * change];
  redraw();
}

export const fit = () => zoomBy(0);

export function cancelGesture() {
  gesture = null;
  state.tool?.cancel?.();
  redraw();
}

overlay.onpointerdown = (event) => {
  document.activeElement.blur();
  overlay.setPointerCapture(event.pointerId);
  if (event.button !== 0 || !state.tool || !picture) return;
  set({ playing: false, frame: picture.frame });
  gesture = state.tool.press(inFrame(event), event) ?? null;
  redrawMarks();
};
overlay.onpointermove = (event) => {
  const pans =
    !gesture && overlay.hasPointerCapture(event.pointerId) && (event.buttons > 1 || !state.tool);
  if (pans) {
    pan = [pan[0] + event.movementX, pan[1] + event.movementY];
    redraw();
  }
  pointer = inFrame(event);
  gesture?.move?.(pointer);
  redrawMarks();
};
overlay.onpointerup = () => {
  const ended = gesture;
  gesture = null;
  redrawMarks();
  return ended?.end?.();
};
overlay.onpointerleave = () => {
  pointer = null;
  redrawMarks();
};
overlay.onpointercancel = cancelGesture;
overlay.oncontextmenu = (event) => event.preventDefault();

let wheeled = 0;
overlay.onwheel = (event) => {
  event.preventDefault();
  const turn = clamp(event.deltaY, -WHEEL_PER_FRAME, WHEEL_PER_FRAME) / WHEEL_PER_FRAME;
  if (event.ctrlKey || event.metaKey) {
    const about = [
      event.offsetX - overlay.clientWidth / 2,
      event.offsetY - overlay.clientHeight / 2,
    ];
    zoomBy(1.25 ** -turn, about);
  } else if (!gesture) {
    wheeled += turn;
    stepFrames(Math.trunc(wheeled));
    wheeled %= 1;
  }
};

new ResizeObserver(redraw).observe(overlay);
watch(
  () => [shownClip().file],
  () => {
    picture = null;
  },
);
watch(
  () => [shownClip().file, state.step, state.reconstruction],
  () => {
    goToFrame(state.frame);
    fit();
  },
);
watch(() => [shownClip().file, state.frame, state.showsFlow], showFrame);
watch(() => [mainClip().reading, state.examined], redraw);
watch(() => [state.work, state.distances, state.label, state.showsOutlines], redrawMarks);
watch(
  () => [state.tool],
  (tool) => {
    overlay.style.cursor = tool ? "crosshair" : "grab";
    cancelGesture();
  },
);
