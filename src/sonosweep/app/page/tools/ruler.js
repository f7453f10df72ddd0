// Marks two rows on the scanner's ruler. With the distance between them, they give the pixel size.
import { $ } from "../core/dom.js";
import { shownClip } from "../core/state.js";
import { changeReading } from "../core/work.js";
import { paintRuler } from "../stage/marks.js";
import { isNear } from "../stage/stage.js";

const rounded = (value) => Math.max(Math.round(10 * value) / 10, 0);

export const ruler = {
  name: "ruler",
  title: "Ruler",
  icon: "ruler",
  key: "r",
  hint: "Drag from one mark on the scanner’s ruler to another, far apart. Then type the distance.",
  magnifies: true,

  paint(pen) {
    if (shownClip().reading.ruler) paintRuler(pen, shownClip().reading.ruler);
  },

  /** A press on an end moves that end. Elsewhere it starts anew, and the old distance is void. */
  press(start) {
    const old = shownClip().reading.ruler;
    const held = old?.rows.findIndex((row) => isNear([old.column, row], start)) ?? -1;
    const [column, row] = start.map(rounded);
    let marks = held < 0 ? { column, rows: [row, row], depth_mm: null } : old;
    return {
      move(point) {
        marks = { ...marks, rows: marks.rows.with(held, rounded(point[1])) };
      },
      paint: (pen) => paintRuler(pen, marks),
      end() {
        if (marks === old || isNear(...marks.rows.map((each) => [column, each]))) return;
        changeReading({ ruler: marks, spacing_mm: null });
        if (held < 0) queueMicrotask(() => $("ruler-cm").focus());
      },
    };
  },
};
