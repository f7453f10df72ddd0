// Plays, scrubs and trims the clip, and shows on which frames each structure is outlined.
import { $, clamp, cleared, fill, icon } from "../core/dom.js";
import {
  goToFrame,
  set,
  shownClip,
  shownFile,
  shownFrames,
  state,
  throttled,
  usedFrames,
  watch,
} from "../core/state.js";
import { colourOf, structures } from "../core/structures.js";
import { changeReading } from "../core/work.js";
import { ACCENT } from "./pen.js";

const MARGIN = 10;
const TRACK = { top: 9, height: 20 };
const USUAL_FRAMES_PER_S = 25;

const canvas = $("timeline");
let trimming = null; // the frames to use, while one of their ends is dragged

const frameWidth = () => (canvas.clientWidth - 2 * MARGIN) / (shownFrames()[1] - shownFrames()[0]);
const xOf = (frame) => MARGIN + (frame - shownFrames()[0]) * frameWidth();
const frameAt = (x) => shownFrames()[0] + (x - MARGIN) / frameWidth();

/** Use the frames from `start` to before `stop`. An end that has been passed goes back to the clip's. */
export function trim(start, stop) {
  const [first, last] = usedFrames(shownClip());
  const count = shownFile().frames;
  const frames = [start ?? (first < stop ? first : 0), stop ?? (last > start ? last : count)];
  changeReading({ frames: frames[1] - frames[0] === count ? null : frames });
}

const redraw = throttled(() => {
  const { context } = cleared(canvas);
  const bar = (colour, left, width, top = TRACK.top, height = TRACK.height, radius = 0) => {
    context.fillStyle = colour;
    context.beginPath();
    context.roundRect(left, top, width, height, radius);
    context.fill();
  };
  const [[first, stop], used] = [shownFrames(), trimming ?? usedFrames(shownClip())];
  bar("#0c1015", xOf(first), xOf(stop) - xOf(first), TRACK.top, TRACK.height, 4);
  bar("#283342", xOf(used[0]), xOf(used[1]) - xOf(used[0]), TRACK.top, TRACK.height, 3);
  if (state.step === "clip") {
    for (const left of [xOf(used[0]) - 8, xOf(used[1])]) {
      bar(ACCENT, left, 8, TRACK.top - 2, TRACK.height + 4, 3);
      bar("#06211e", left + 3.25, 1.5, TRACK.top + 5, TRACK.height - 10);
    }
  } else {
    state.reconstruction?.statuses.forEach((status, at) => {
      if (status === "ok" || status === "repeated") return;
      bar("#ff7d73", xOf(first + at), frameWidth() + 0.5, TRACK.top + TRACK.height + 2, 2);
    });
    if (state.step === "measure") paintOutlined(bar, first, stop);
  }
  bar("#fff", xOf(state.frame + 0.5) - 1, 2, 3, 32, 1);
  bar("#fff", xOf(state.frame + 0.5) - 4.5, 9, 0, 9, 4.5);
});

/** A lane for each structure. Outlines that the user drew stand taller than those that were found. */
function paintOutlined(bar, first, stop) {
  const lane = TRACK.height / Math.max(structures().length, 1);
  structures().forEach(({ label, outlines }, at) => {
    const middle = TRACK.top + (at + 0.5) * lane;
    for (const { frame, is_drawn: isDrawn } of outlines) {
      if (frame < first || frame >= stop) continue;
      const height = isDrawn ? Math.min(lane - 1, 14) : Math.min(lane / 2, 4);
      let span = 1;
      while (state.reconstruction?.statuses[frame - first + span] === "repeated") span++;
      bar(
        colourOf(label),
        xOf(frame),
        Math.max(span * frameWidth() + 0.6, 2),
        middle - height / 2,
        height,
      );
    }
  });
}

function trimHandleAt(x) {
  if (state.step !== "clip") return -1;
  return usedFrames(shownClip()).findIndex(
    (frame, end) => Math.abs(x - xOf(frame) - (end ? 4 : -4)) < 7,
  );
}

let handle = -1;
canvas.onpointerdown = (event) => {
  canvas.setPointerCapture(event.pointerId);
  set({ playing: false });
  handle = trimHandleAt(event.offsetX);
  if (handle < 0) canvas.onpointermove(event);
};
canvas.onpointermove = ({ offsetX: x, pointerId }) => {
  if (!canvas.hasPointerCapture(pointerId)) {
    canvas.style.cursor = trimHandleAt(x) < 0 ? "" : "ew-resize";
  } else if (handle < 0) {
    goToFrame(frameAt(x) - 0.5);
  } else {
    const [start, stop] = usedFrames(shownClip());
    const limits = handle ? [start + 1, shownFile().frames] : [0, stop - 1];
    trimming = [start, stop].with(
      handle,
      clamp(Math.round(frameAt(x + (handle ? -4 : 4))), ...limits),
    );
    goToFrame(trimming[handle] - handle);
    redraw();
  }
};
canvas.onlostpointercapture = () => {
  if (trimming) trim(...trimming);
  trimming = null;
};

let playback = 0;

/** Loop over the frames that are used, at the clip's own speed. */
function play() {
  const [began, from] = [performance.now(), state.frame];
  const advance = () => {
    const [start, stop] = usedFrames(shownClip());
    const frames =
      ((performance.now() - began) / 1000) * (shownFile().frames_per_s ?? USUAL_FRAMES_PER_S);
    goToFrame(start + ((Math.max(from - start, 0) + Math.floor(frames)) % (stop - start)));
    playback = requestAnimationFrame(advance);
  };
  playback = requestAnimationFrame(advance);
}

$("play").onclick = () => set({ playing: !state.playing });
watch(
  () => [state.playing],
  (playing) => {
    fill($("play"), icon(playing ? "pause" : "play"));
    cancelAnimationFrame(playback);
    if (playing) play();
  },
);
watch(
  () => [state.frame, state.work, state.step, state.shown, state.reconstruction],
  () => {
    const [first, stop] = shownFrames();
    $("counter").textContent = `Frame ${state.frame - first} / ${stop - first - 1}`;
    Object.assign(canvas, { ariaValueNow: state.frame - first, ariaValueMax: stop - first - 1 });
    redraw();
  },
);
new ResizeObserver(redraw).observe(canvas);
