// Paints what lies on a frame: the scanned region and the ruler, or the outlines and distances.
import { edgeOf } from "../core/masks.js";
import { mainClip, shownClip, shownFile, state, usedFrames } from "../core/state.js";
import { chosen, colourOf, outlineOn, structures } from "../core/structures.js";

const REGION = "#62d68b";
const CALLIPER = "#f2f6fa";
const RULER = "#ffc94d";

export function paintMarks(pen, frame) {
  if (state.step === "clip") paintClipMarks(pen, frame);
  if (state.step === "measure" && state.showsOutlines) {
    paintOutlines(pen, frame);
    paintDistances(pen, frame);
  }
}

export function paintRegion(pen) {
  const mask = mainClip().reading.mask ?? state.examined[shownClip().file]?.region?.mask;
  if (!mask || state.tool?.magnifies) return; // its holes would hide the ruler's marks
  const outside = new Path2D(edgeOf(mask));
  outside.rect(-1, -1, shownFile().width + 1, shownFile().height + 1);
  pen.fill(outside, state.step === "clip" ? "#1a2a4055" : "#000");
  if (state.step === "clip") pen.stroke(edgeOf(mask), REGION, { width: 1.2 });
}

function paintClipMarks(pen, frame) {
  const { crop, ruler } = mainClip().reading;
  if (crop) paintBox(pen, crop);
  if (ruler && state.tool?.name !== "ruler") paintRuler(pen, ruler);
  shownFile().panes.forEach((box, at, panes) => {
    if (panes.length > 1) pen.tag(`Pane ${at + 1}`, [(box[0] + box[2]) / 2, box[1]], REGION, 16);
  });
  const [start, stop] = usedFrames(shownClip());
  if (frame < start || frame >= stop) {
    pen.tag("This frame is not used", [shownFile().width / 2, 0], RULER, 20);
  }
}

export function paintBox(pen, [left, top, right, bottom]) {
  const box = new Path2D();
  box.rect(left - 0.5, top - 0.5, right - left, bottom - top);
  pen.stroke(box, CALLIPER, { width: 1, dash: [5, 5] });
}

/** Its ticks are centimetres, so they fall on the scanner's own if the distance is right. */
export function paintRuler(pen, { column, rows, depth_mm: depthMm }) {
  const [top, bottom] = [Math.min(...rows), Math.max(...rows)];
  pen.line(
    [
      [column, top],
      [column, bottom],
    ],
    RULER,
    { width: 1, dash: [2, 4], rim: "#0000" },
  );
  for (const row of rows) pen.tick([column, row], [14, 0], RULER);
  for (let mm = 10; mm < Math.min(depthMm, 1000); mm += 10) {
    pen.tick([column, top + ((bottom - top) * mm) / depthMm], [7, 0], RULER);
  }
  if (depthMm) pen.tag(`${+(depthMm / 10).toFixed(3)} cm`, [column, bottom], RULER, 18);
}

function paintOutlines(pen, frame) {
  for (const structure of structures()) {
    const outline = outlineOn(structure, frame);
    if (!outline) continue;
    const [colour, isChosen] = [colourOf(structure.label), structure === chosen()];
    if (isChosen) pen.fill(edgeOf(outline.mask), `${colour}14`);
    pen.stroke(edgeOf(outline.mask), colour, { width: isChosen ? 2 : 1.2 });
  }
}

export const letterOf = (at) => String.fromCharCode(65 + (at % 26));

function paintDistances(pen, frame) {
  const { distances } = mainClip();
  distances.forEach((marks, at) => {
    const found = state.distances?.of === distances && state.distances.found[at];
    paintDistance(pen, frame, marks, [letterOf(at), found?.amount].filter(Boolean).join("  "));
  });
}

/** A mark on another frame is shown faintly, where it lies on that frame. */
export function paintDistance(pen, frame, marks, words) {
  if (!marks.some((mark) => mark[0] === frame)) return;
  const points = marks.map((mark) => mark.slice(1));
  pen.line(points, CALLIPER, { width: 1, dash: [1, 5] });
  points.forEach((point, end) => {
    const colour = marks[end][0] === frame ? CALLIPER : `${CALLIPER}60`;
    pen.tick(point, [6, 0], colour);
    pen.tick(point, [0, 6], colour);
  });
  if (words) pen.tag(words, points[0][1] < points[1][1] ? points[0] : points[1], CALLIPER, -22);
}
