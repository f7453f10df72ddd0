// A line drawn by hand, which replaces a mask; with Shift it adds to that, and with Alt takes away.
import { painted, pathThrough } from "../core/masks.js";
import { shownFile } from "../core/state.js";
import { isNear } from "../stage/stage.js";

/** The gesture that hands the new mask to `act`. */
export function lasso(start, { shiftKey, altKey }, mask, colour, act) {
  const points = [start];
  return {
    move: (point) => points.push(point),
    paint(pen) {
      pen.fill(pathThrough(points), altKey ? "#0008" : `${colour}22`);
      pen.line(points, colour, { dash: altKey ? [4, 4] : [] });
    },
    end() {
      if (points.every((point) => isNear(point, start))) return;
      act(painted(shiftKey || altKey ? mask : null, { points, erases: altKey }, shownFile()));
    },
  };
}
