// Outlines a structure with an ellipse. Its handles then stretch and turn it.
import { painted, pathThrough } from "../core/masks.js";
import { shownFile, state } from "../core/state.js";
import { chosen, draw, outlineOn } from "../core/structures.js";
import { isNear } from "../stage/stage.js";
import { inkColour } from "./outline.js";

const CORNERS = 120;
const ellipses = new WeakMap(); // for the masks that are one: { centre, radii, turn }
const present = () => ellipses.get(outlineOn(chosen(), state.frame)?.mask);

/** So many points spread round an ellipse, from the end of its first axis. */
function pointsOn({ centre, radii, turn }, count) {
  return Array.from({ length: count }, (_, at) => {
    const angle = (2 * Math.PI * at) / count;
    const [u, v] = [radii[0] * Math.cos(angle), radii[1] * Math.sin(angle)];
    return [
      centre[0] + u * Math.cos(turn) - v * Math.sin(turn),
      centre[1] + u * Math.sin(turn) + v * Math.cos(turn),
    ];
  });
}

const middleOf = (a, b) => [(a[0] + b[0]) / 2, (a[1] + b[1]) / 2];

function inBox(a, b) {
  return {
    centre: middleOf(a, b),
    radii: [0, 1].map((axis) => Math.abs(a[axis] - b[axis]) / 2),
    turn: 0,
  };
}

/** The ellipse with one of its four handles at a point. The opposite handle stays. */
function pulled(shape, handle, point) {
  const fixed = pointsOn(shape, 4)[(handle + 2) % 4];
  const [dx, dy] = [point[0] - fixed[0], point[1] - fixed[1]];
  return {
    centre: middleOf(point, fixed),
    radii: shape.radii.with(handle % 2, Math.hypot(dx, dy) / 2),
    turn: Math.atan2(dy, dx) - (handle * Math.PI) / 2,
  };
}

export const ellipse = {
  name: "ellipse",
  title: "Ellipse",
  icon: "ellipse",
  key: "e",
  hint: "Drag across the structure from corner to corner. The handles then stretch and turn it.",

  paint(pen) {
    if (present() && state.showsOutlines)
      pointsOn(present(), 4).forEach((point) => pen.handle(point, inkColour()));
  },

  press(start) {
    const [{ frame }, old] = [state, present()];
    const handle = old ? pointsOn(old, 4).findIndex((point) => isNear(point, start)) : -1;
    let shape = null;
    return {
      move(point) {
        if (handle >= 0) shape = pulled(old, handle, point);
        else shape = isNear(start, point) ? null : inBox(start, point);
      },
      paint: (pen) =>
        shape && pen.stroke(pathThrough(pointsOn(shape, CORNERS)), inkColour(), { dash: [5, 4] }),
      end() {
        const mask = shape && painted(null, { points: pointsOn(shape, CORNERS) }, shownFile());
        if (!mask) return;
        ellipses.set(mask, shape);
        draw(frame, mask);
      },
    };
  },
};
