// Corrects the scanned region: by a box in which to look for it, or by tracing it.
import { shownClip, state } from "../core/state.js";
import { changeReading } from "../core/work.js";
import { paintBox } from "../stage/marks.js";
import { ACCENT } from "../stage/pen.js";
import { isNear } from "../stage/stage.js";
import { lasso } from "./lasso.js";

export const box = {
  name: "box",
  title: "Box",
  icon: "box",
  key: "b",
  hint: "Drag a box round the scan. The scanned region is then looked for inside it.",

  press(start) {
    let corner = start;
    const crop = () =>
      [Math.min, Math.max].flatMap((pick) =>
        [0, 1].map((axis) => Math.round(pick(start[axis], corner[axis]) + 0.5)),
      );
    return {
      move(point) {
        corner = point;
      },
      paint: (pen) => paintBox(pen, crop()),
      end: () => isNear(start, corner) || changeReading({ crop: crop(), mask: null }),
    };
  },
};

export const trace = {
  name: "trace",
  title: "Trace",
  icon: "pen",
  key: "t",
  hint: "Draw round the scan. Hold Shift to add a part to the region, or Alt to cut one out.",

  press(start, event) {
    const { file, reading } = shownClip();
    const before = reading.mask ?? state.examined[file]?.region?.mask;
    return lasso(start, event, before, ACCENT, (mask) => changeReading({ mask, crop: null }));
  },
};
