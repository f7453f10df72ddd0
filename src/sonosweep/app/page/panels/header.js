// The header: the three steps and how far each has come, undoing, and quitting.
import { ask } from "../core/api.js";
import { $, counted } from "../core/dom.js";
import { confirmed, dismiss, halt, whatIsKept } from "../core/messages.js";
import { lookUp } from "../core/results.js";
import { goToFrame, mainClip, set, state, usedFrames, watch } from "../core/state.js";
import { chosen, structures, visit } from "../core/structures.js";
import { canRedo, canUndo, keepNow, redo, undo } from "../core/work.js";

export const STEPS = ["clip", "scale", "measure"];
const VERDICTS = {
  good: "No problem found",
  caution: "Read the notes",
  poor: "Too poor to measure",
};

export function goToStep(step) {
  if (step === "measure" && !state.reconstruction) return;
  dismiss();
  set({ step, playing: false });
}

/** Go on where this tab left off, or else at the furthest step that the work has reached. */
export async function resume() {
  await lookUp();
  const place = JSON.parse(sessionStorage.getItem(state.study));
  const furthest = state.reconstruction ? "measure" : "clip";
  set({ step: furthest, ...place });
  if (state.step === "measure" && !state.reconstruction) set({ step: "scale" });
  if (!place && chosen() && state.reconstruction) visit(chosen());
  goToFrame(state.frame);
}

addEventListener("pagehide", () => {
  const { study, step, shown, frame, focus, label } = state;
  if (step) sessionStorage.setItem(study, JSON.stringify({ step, shown, frame, focus, label }));
});

function showStatus(step, words, tone = "") {
  Object.assign($(`to-${step}`).querySelector("small"), { textContent: words, className: tone });
}

watch(
  () => [state.step],
  (now) => {
    if (!now) return;
    document.body.dataset.step = now;
    [$("start").hidden, $("study").hidden] = [true, false];
    for (const step of STEPS) {
      $(`panel-${step}`).hidden = step !== now;
      $(`to-${step}`).ariaCurrent = step === now ? "step" : null;
    }
  },
);
watch(
  () => [state.step, state.reconstruction, state.enlarged],
  (step, reconstruction, enlarged) => {
    $("study").classList.toggle("has-volume", step !== "clip" && Boolean(reconstruction));
    $("study").classList.toggle("enlarged", enlarged);
    $("to-measure").disabled = $("save").disabled = !reconstruction;
  },
);
watch(
  () => [state.work, state.examined, state.reconstruction],
  (_, examined, reconstruction) => {
    const [start, stop] = usedFrames(mainClip());
    const found = examined[mainClip().file];
    if (found?.problem) showStatus("clip", "Needs attention", "poor");
    else if (found && !found.spacing_mm) showStatus("clip", "Needs its pixel size", "caution");
    else showStatus("clip", counted(stop - start, "frame"));
    showStatus(
      "scale",
      VERDICTS[reconstruction?.verdict] ?? "Not reconstructed",
      reconstruction?.verdict,
    );
    showStatus(
      "measure",
      structures().length ? counted(structures().length, "structure") : "Nothing outlined",
    );
    [$("undo").disabled, $("redo").disabled] = [!canUndo(), !canRedo()];
  },
);
watch(
  () => [state.kept],
  (kept) => {
    $("kept").textContent = kept ? "Work kept" : "Not yet kept";
  },
);

for (const step of STEPS) $(`to-${step}`).onclick = () => goToStep(step);
$("undo").onclick = undo;
$("redo").onclick = redo;
$("enlarge").onclick = () => set({ enlarged: !state.enlarged });
$("quit").onclick = async () => {
  await keepNow();
  if (!(await confirmed("Quit sonosweep?", whatIsKept(), "Quit"))) return;
  await ask("POST", "quit");
  halt("sonosweep has stopped.", "You can close this tab. Run “sonosweep open” to go on.");
};
