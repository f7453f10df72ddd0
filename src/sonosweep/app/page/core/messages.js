// Shows findings and refusals in the command line's words, with links to the controls that they name.
import { GONE, OUTDATED, STOPPED } from "./api.js";
import { $, fill, h, icon, iconButton } from "./dom.js";
import { goToFrame, mainClip, set, state, usedFrames } from "./state.js";

// For each flag that has a control: the link's words, the step and the control.
const PIXEL_SIZE = ["Set the pixel size", "clip", "use-ruler"];
const REGION = ["Correct the region", "clip", "use-box"];
const CONTROLS = {
  "--crop": REGION,
  "--cross": ["Add a crossing clip", "scale", "add-cross"],
  "--depth": PIXEL_SIZE,
  "--depth-rows": PIXEL_SIZE,
  "--direction": ["Give the direction", "scale", "direction"],
  "--fan": ["Give the tilt", "scale", "fan"],
  "--frames": ["Trim the clip", "clip", "trim-start"],
  "--length": ["Give the length", "scale", "length"],
  "--mask": REGION,
  "--pane": ["Choose a pane", "clip", "pane"],
  "--poses": ["Give a tracker’s poses", "scale", "choose-poses"],
  "--probe": ["Give a probe file", "scale", "choose-probe"],
  "--same-settings": ["Say that the settings are the same", "scale", "same-settings"],
  "--spacing": PIXEL_SIZE,
};
const FLAG = /(--[a-z]+(?:-[a-z]+)*|`[^`]+`)/;

/** A finding or a refusal. `tone` is good, info, caution or poor. */
export function note({ message, advice, frames }, tone = "caution") {
  const flags = `${message} ${advice}`.split(FLAG);
  const controls = new Set(
    flags.filter((part) => Object.hasOwn(CONTROLS, part)).map((flag) => CONTROLS[flag]),
  );
  const links = state.work ? [...controls].map(linkToControl) : [];
  if (frames && state.step !== "clip") links.push(linkToFrame(frames[0]));
  return h(
    `div.note.${tone}`,
    {},
    icon(tone),
    h(
      "div",
      {},
      h("p", {}, withCode(message)),
      advice && h("p.faint", {}, withCode(advice)),
      h("div.links", {}, links),
    ),
  );
}

const withCode = (text) =>
  text.split(FLAG).map((part, at) => (at % 2 ? h("code", {}, part.replaceAll("`", "")) : part));

function linkToControl([words, step, id]) {
  const onclick = () => {
    dismiss();
    set({ step, shown: null });
    requestAnimationFrame(() => {
      $(id).closest("details")?.setAttribute("open", "");
      $(id).focus({ focusVisible: true });
    });
  };
  return h("button.link", { onclick }, words);
}

function linkToFrame(frame) {
  const onclick = (event) => {
    event.stopPropagation();
    goToFrame(usedFrames(mainClip())[0] + frame);
  };
  return h("button.link", { onclick }, `Show frame ${frame}`);
}

/** Tell the user why something failed. It stays until it is dismissed or the next job starts. */
export function report(error) {
  if (error.status === STOPPED) return;
  if (error.status === GONE) {
    halt(error.message, `${whatIsKept()} Run “sonosweep open” to go on.`);
  } else if (error.status === OUTDATED) {
    halt(error.message, error.advice);
  } else {
    const shown = note({ message: error.message, advice: error.advice }, "poor");
    shown.append(iconButton("close", "Dismiss", dismiss));
    fill($("toast"), shown).hidden = false;
  }
}

export const whatIsKept = () =>
  state.kept ? "Your work is kept." : "Your latest changes could not be kept.";

export function dismiss() {
  $("toast").hidden = true;
}

/** Cover the page for good, since nothing that is done on it could be kept. */
export function halt(title, advice) {
  const dialog = $("halted");
  if (dialog.open) return;
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = advice;
  dialog.onclose = () => dialog.showModal();
  dialog.showModal();
}

/** Whether the user agrees to something that cannot be undone. */
export function confirmed(title, consequence, verb) {
  const dialog = $("question");
  dialog.querySelector("h2").textContent = title;
  dialog.querySelector("p").textContent = consequence;
  dialog.querySelector(".danger").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => resolve(dialog.returnValue === "yes");
  });
}
