// Outlines a structure with a click or by hand, and corrects an outline with a brush.
import { clamp } from "../core/dom.js";
import { contains, painted } from "../core/masks.js";
import { set, shownFile, state } from "../core/state.js";
import { blank, chosen, colourOf, draw, grow, outlineOn, structures } from "../core/structures.js";
import { inPixels, redrawMarks } from "../stage/stage.js";
import { lasso } from "./lasso.js";

export const inkColour = () => colourOf((chosen() ?? blank()).label);
const maskOf = (structure) => outlineOn(structure, state.frame)?.mask ?? null;

export const seed = {
  name: "seed",
  title: "Click",
  icon: "seed",
  key: "c",
  hint: "Click in the middle of a cyst, nodule or vessel, where it shows well.",

  /** A click in a structure chooses it, unless a new one is waiting for its outlines. */
  press(point) {
    const under = structures().find((each) => maskOf(each) && contains(maskOf(each), point));
    if (under && chosen().outlines.length) return set({ label: under.label, focus: point });
    return { end: () => grow(point) };
  },
};

export const freehand = {
  name: "freehand",
  title: "Draw",
  icon: "pen",
  key: "p",
  hint: "Draw round the structure. Hold Shift to add to its outline, or Alt to cut a part off.",

  press(start, event) {
    const { frame } = state;
    return lasso(start, event, maskOf(chosen()), inkColour(), (mask) => draw(frame, mask));
  },
};

let brushOnScreen = 14;

export function resizeBrush(factor) {
  brushOnScreen = clamp(brushOnScreen * factor, 3, 80);
  redrawMarks();
}

export const brush = {
  name: "brush",
  title: "Nudge",
  icon: "brush",
  key: "u",
  hint: "Push the outline out from inside, or in from outside. [ and ] change the size.",

  paint(pen, pointer) {
    if (!pointer) return;
    const rim = new Path2D();
    rim.arc(...pointer, inPixels(brushOnScreen), 0, 2 * Math.PI);
    pen.stroke(rim, inkColour(), { width: 1 });
  },

  press(start) {
    const [{ frame }, before, points] = [state, maskOf(chosen()), [start]];
    const [radius, erases] = [inPixels(brushOnScreen), before !== null && !contains(before, start)];
    return {
      move: (point) => points.push(point),
      paint(pen) {
        const style = { width: 2 * brushOnScreen, rim: "#0000" };
        pen.line(points, erases ? "#000000a0" : `${inkColour()}50`, style);
        brush.paint(pen, points.at(-1));
      },
      end() {
        const mask = painted(before, { points, radius, erases }, shownFile());
        if (JSON.stringify(mask) !== JSON.stringify(before)) draw(frame, mask);
      },
    };
  },
};
