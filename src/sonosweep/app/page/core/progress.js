// Holds the page still during long work, shows how far that has come, and lets the user stop it.
import { ask, Refusal, STOPPED } from "./api.js";
import { $ } from "./dom.js";
import { dismiss } from "./messages.js";
import { set } from "./state.js";

const POLL_MS = 200;
let isStopped = false;

/** The result of `job`, which may call `tell(stage, done, total)` about work that the page does. */
export async function withProgress(title, job) {
  dismiss();
  set({ playing: false });
  isStopped = $("stop").disabled = false;
  $("progress-title").textContent = title;
  show("");
  $("progress").showModal();
  const poll = setInterval(async () => {
    const progress = await ask("GET", "progress").catch(() => null);
    if (progress) show(progress.stage, progress.done, progress.total);
  }, POLL_MS);
  try {
    const result = await job(tell);
    tell("");
    return result;
  } finally {
    clearInterval(poll);
    $("progress").close();
  }
}

function tell(...progress) {
  if (isStopped) throw new Refusal(STOPPED, { message: "Stopped." });
  show(...progress);
}

function show(stage, done = 0, total = 0) {
  $("progress-stage").textContent = isStopped ? "Stopping" : stage || "Preparing";
  if (done > 0 && done < total) $("progress-bar").value = done / total;
  else $("progress-bar").removeAttribute("value");
}

$("stop").onclick = () => {
  isStopped = $("stop").disabled = true;
  return ask("DELETE", "progress");
};
$("progress").onkeydown = (event) => {
  if (event.key !== "Escape") return;
  event.preventDefault();
  $("stop").click();
};
