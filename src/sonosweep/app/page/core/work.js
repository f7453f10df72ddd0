// What the user has entered: its changes, their undoing, and its keeping on the server.
// app/work.py describes its fields.
import { ask, inStudy } from "./api.js";
import { report } from "./messages.js";
import { mainClip, set, shownClip, state } from "./state.js";

const MAX_UNDO = 200;
const past = [];
const future = [];
let revision = 0;
let stored = null;
let keeping = Promise.resolve();

export async function loadStudy(study) {
  const found = await ask("GET", `studies/${encodeURIComponent(study)}`);
  if (!found.work.clips.length) return;
  [revision, stored] = [found.revision, found.work];
  set({ study, files: found.files, work: found.work });
}

/** Enter the new study with its first work. */
export function begin(work) {
  history.pushState(null, "", `#${state.study}`);
  adopt({ work, step: "clip" });
}

/** Replace the work, as one step that can be undone. */
export function change(work) {
  past.push({ work: state.work, step: state.step, shown: state.shown, frame: state.frame });
  past.splice(0, past.length - MAX_UNDO);
  future.length = 0;
  adopt({ work });
}

export function changeClip(clip, changes) {
  const changed = (each) => (each.file === clip.file ? { ...each, ...changes } : each);
  change({ clips: state.work.clips.map(changed) });
}

export const changeReading = (changes) =>
  changeClip(shownClip(), { reading: { ...shownClip().reading, ...changes } });
export const changeScale = (changes) =>
  changeClip(mainClip(), { scale: { ...mainClip().scale, ...changes } });

export const canUndo = () => past.length > 0;
export const canRedo = () => future.length > 0;
export const undo = () => travel(past, future);
export const redo = () => travel(future, past);

/** Go back to where a change was made, so that the user sees it come or go. */
function travel(from, to) {
  const moment = from.pop();
  if (!moment) return;
  to.push({ ...moment, work: state.work });
  adopt({ ...moment, playing: false });
}

function adopt(changes) {
  set({ ...changes, kept: false });
  keepNow();
}

async function keep() {
  const { work } = state;
  if (work !== stored) ({ revision } = await ask("PUT", inStudy("work"), { revision, work }));
  stored = work;
  set({ kept: state.work === work });
}

/** Send what the server lacks, if anything. `state.kept` then says whether it has it all. */
export function keepNow() {
  keeping = keeping.then(keep).catch(report);
  return keeping;
}

addEventListener("beforeunload", (event) => {
  if (!state.kept) event.preventDefault();
});
