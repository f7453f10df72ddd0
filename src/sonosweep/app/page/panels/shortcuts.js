// The keyboard's shortcuts, and the sheet that lists them.
import { $, fill, h } from "../core/dom.js";
import { dismiss } from "../core/messages.js";
import { set, state, stepFrames } from "../core/state.js";
import { eraseHere, follow } from "../core/structures.js";
import { redo, undo } from "../core/work.js";
import { cancelGesture, fit, isDrawing, zoomBy } from "../stage/stage.js";
import { take, TOOLS } from "../stage/toolbar.js";
import { resizeBrush } from "../tools/outline.js";
import { goToStep, STEPS } from "./header.js";

const press = (id) => () => $(id).click();
const stepBy = (frames) => () => {
  set({ playing: false });
  stepFrames(frames);
};
const toolRows = (step) =>
  TOOLS[step].map((tool) => [tool.title, tool.key.toUpperCase(), { [tool.key]: () => take(tool) }]);

// Each row has what it does, its keys as they are shown, and the action of each key.
const GROUPS = [
  {
    title: "Anywhere",
    rows: [
      ["Play or pause", "Space", { " ": press("play") }],
      ["One frame back or on", "← →", { arrowleft: stepBy(-1), arrowright: stepBy(1) }],
      [
        "Ten frames",
        "Shift ← →",
        { "shift+arrowleft": stepBy(-10), "shift+arrowright": stepBy(10) },
      ],
      ["First or last frame", "Home End", { home: stepBy(-Infinity), end: stepBy(Infinity) }],
      [
        "Zoom in, out, or to fit",
        "+ − 0",
        { "+": () => zoomBy(1.25), "=": () => zoomBy(1.25), "-": () => zoomBy(0.8), 0: fit },
      ],
      [
        "Go to a step",
        "1 2 3",
        Object.fromEntries(STEPS.map((step, at) => [at + 1, () => goToStep(step)])),
      ],
      ["Colour flow", "W", { w: press("flow") }],
      ["Enlarge the planes and 3D", "V", { v: press("enlarge") }],
      ["Undo", "Ctrl Z", { "ctrl+z": undo }],
      ["Redo", "Ctrl Shift Z", { "ctrl+shift+z": redo, "ctrl+y": redo }],
      ["Save", "Ctrl S", { "ctrl+s": press("save") }],
    ],
  },
  {
    title: "Clip",
    step: "clip",
    rows: [
      ...toolRows("clip"),
      ["Start at this frame", "I", { i: press("trim-start") }],
      ["End at this frame", "O", { o: press("trim-stop") }],
    ],
  },
  {
    title: "Measure",
    step: "measure",
    rows: [
      ...toolRows("measure"),
      ["Size of the nudge", "[ ]", { "[": () => resizeBrush(0.8), "]": () => resizeBrush(1.25) }],
      ["Follow", "F", { f: follow }],
      ["New structure", "N", { n: press("add-structure") }],
      ["Erase this frame’s outline", "Delete", { delete: eraseHere, backspace: eraseHere }],
      ["Hide or show the outlines", "H", { h: () => set({ showsOutlines: !state.showsOutlines }) }],
      ["Drop what is half drawn", "Esc", {}],
    ],
  },
];

/** Shift is named only where it does not choose the character, as it does for + or ?. */
function nameOf({ key, ctrlKey, metaKey, shiftKey }) {
  const isControl = ctrlKey || metaKey;
  return `${isControl ? "ctrl+" : ""}${shiftKey && (isControl || key.length > 1) ? "shift+" : ""}${key.toLowerCase()}`;
}

addEventListener("keydown", (event) => {
  const { target, key } = event;
  if (document.querySelector("dialog[open]") || event.altKey) return;
  if (target.matches("input:not([type=checkbox], [type=range]), select")) {
    if (key === "Enter" || key === "Escape") target.blur();
    if (nameOf(event) !== "ctrl+s") return;
    target.blur();
  }
  if (key === "?") $("help").click();
  if (key === "Escape") [dismiss, cancelGesture].forEach((act) => act());
  const isControlsOwn = target.matches(key === " " ? "button, summary, input" : "[type=range]");
  if (!state.step || isDrawing() || isControlsOwn) return;
  const rows = GROUPS.filter(({ step = state.step }) => step === state.step).flatMap(
    (group) => group.rows,
  );
  const act = Object.assign({}, ...rows.map((row) => row[2]))[nameOf(event)];
  if (!act) return;
  event.preventDefault();
  act();
});

// A control that was clicked gives the keyboard back, so that Space plays and does not click it again.
addEventListener(
  "click",
  ({ detail }) => {
    if (
      detail &&
      document.activeElement.matches("button, summary, [type=checkbox], [type=range]")
    ) {
      document.activeElement.blur();
    }
  },
  { capture: true },
);

fill(
  $("shortcuts"),
  GROUPS.map(({ title, rows }) =>
    h(
      "div",
      {},
      h("h3", {}, title),
      rows.map(([words, keys]) => h("div.field", {}, words, h("kbd", {}, keys))),
    ),
  ),
);
$("help").onclick = () => $("keys-dialog").showModal();
