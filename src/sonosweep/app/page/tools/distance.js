// Marks a distance: by a drag on one frame, or by two clicks, which may be on different frames.
import { mainClip, set, state } from "../core/state.js";
import { changeClip } from "../core/work.js";
import { paintDistance } from "../stage/marks.js";
import { isNear } from "../stage/stage.js";

let first = null; // the mark of a first click, until the second

const markAt = (point) => [state.frame, ...point.map((value) => Math.round(10 * value) / 10)];
const isAt = (mark, point) => mark[0] === state.frame && isNear(mark.slice(1), point);

function put(at, marks) {
  changeClip(mainClip(), { distances: mainClip().distances.toSpliced(at, 1, marks) });
  set({ showsOutlines: true });
}

export const distance = {
  name: "distance",
  title: "Distance",
  icon: "distance",
  key: "d",
  hint: "Drag between two points. Or click one, go to another frame, and click the other.",

  cancel() {
    first = null;
  },

  paint(pen, pointer) {
    if (first) paintDistance(pen, state.frame, [first, pointer ? markAt(pointer) : first]);
  },

  /** A press on a mark moves it. */
  press(start) {
    const { distances } = mainClip();
    const held = first
      ? -1
      : distances.findIndex((marks) => marks.some((mark) => isAt(mark, start)));
    const end = held < 0 ? 1 : distances[held].findIndex((mark) => isAt(mark, start));
    let marks = distances[held] ?? [first ?? markAt(start), markAt(start)];
    return {
      move(point) {
        marks = marks.with(end, markAt(point));
      },
      paint: (pen) => paintDistance(pen, state.frame, marks),
      end() {
        first = held < 0 && isAt(marks[0], marks[1].slice(1)) ? marks[0] : null;
        if (!first && marks !== distances[held]) put(held < 0 ? distances.length : held, marks);
      },
    };
  },
};
