// All that the page shows. Values are replaced and never changed, so a change is seen by identity.
export const state = {
  colours: null, // of the labels and of flow, as the report has them
  study: null, // its name on the server
  files: {}, // what each of its files holds
  work: null, // what the user has entered; see work.js
  kept: true, // whether the server has that

  // What the server has made of the work; see results.js.
  examined: {},
  reconstruction: null,
  volume: null,
  measured: {},
  distances: null,

  step: null,
  shown: null, // the file of the clip on the stage
  frame: 0, // counted in that file
  focus: null, // the [column, row] of that frame at which the three planes meet
  playing: false,
  tool: null,
  label: null, // of the structure that is being outlined
  showsOutlines: true,
  showsFlow: true,
  enlarged: false,
};

const watchers = [];
let isDue = false;

export function set(changes) {
  Object.assign(state, changes);
  if (isDue) return;
  isDue = true;
  queueMicrotask(() => {
    isDue = false;
    if (state.work) watchers.forEach((watcher) => watcher());
  });
}

/** Call `show` whenever one of the values that `select` lists has been replaced. */
export function watch(select, show) {
  let before = null;
  watchers.push(() => {
    const now = select();
    if (now.length === before?.length && now.every((value, at) => value === before[at])) return;
    before = now;
    show(...now);
  });
}

/** A function that has `draw` called once before the screen is next painted. */
export function throttled(draw) {
  let request = 0;
  return () => {
    request ||= requestAnimationFrame(() => {
      request = 0;
      if (state.step) draw();
    });
  };
}

/** The clip that is reconstructed and measured. The others may cross it. */
export const mainClip = () => state.work.clips[0];
export const clipOf = (file) => state.work.clips.find((clip) => clip.file === file);
export const shownClip = () => (state.step === "clip" && clipOf(state.shown)) || mainClip();
export const shownFile = () => state.files[shownClip().file];

/** As with --cross, a crossing clip is read like the measured one, but keeps its own pixel size. */
export function readingOf(clip) {
  const keepsOwn = clip !== mainClip() && state.files[clip.file].spacing_mm;
  const own = keepsOwn ? { spacing_mm: null, ruler: null } : {};
  return { ...mainClip().reading, frames: clip.reading.frames, ...own };
}

export const isExamined = (clip) =>
  state.examined[clip.file]?.of === JSON.stringify(readingOf(clip));

/** The first frame that is used, and the one after the last. */
export const usedFrames = (clip) => clip.reading.frames ?? [0, state.files[clip.file].frames];

/** The frames that can be shown. Once a clip is trimmed, they count from the first that is used. */
export const shownFrames = () =>
  state.step === "clip" ? [0, shownFile().frames] : usedFrames(mainClip());

/** Videos repeat pictures. Only the first of each has a place and outlines, so the rest are passed. */
const isRepeat = (frame) =>
  state.step !== "clip" && state.reconstruction?.statuses[frame - shownFrames()[0]] === "repeated";

export function goToFrame(wanted) {
  const [start, stop] = shownFrames();
  let frame = Math.min(Math.max(Math.round(wanted), start), stop - 1);
  while (frame > start && isRepeat(frame)) frame--;
  while (isRepeat(frame)) frame++; // a loop that was captured from its middle starts with repeats
  set({ frame });
}

export function stepFrames(count) {
  let frame = state.frame + count;
  while (count > 0 && isRepeat(frame)) frame++;
  goToFrame(frame);
}
