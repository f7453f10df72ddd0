// Saves the results in a new folder, and shows the commands that repeat them.
import { ask, GONE, inStudy, STOPPED } from "../core/api.js";
import { $, fill } from "../core/dom.js";
import { note } from "../core/messages.js";
import { withProgress } from "../core/progress.js";
import { state } from "../core/state.js";

function showPart(isSaved) {
  [$("save-form").hidden, $("saved").hidden] = [isSaved, !isSaved];
  $("save-dialog").showModal();
}

$("save").onclick = async () => {
  const { folder, name } = await ask("GET", "results");
  [$("save-place").textContent, $("save-name").value] = [folder, name];
  fill($("save-problem"));
  showPart(false);
  $("save-name").select();
};

$("save-form").onsubmit = async (event) => {
  event.preventDefault();
  $("save-dialog").close();
  const body = { work: state.work, name: $("save-name").value.trim() };
  try {
    const saved = await withProgress("Saving", () => ask("POST", inStudy("results"), body));
    [$("saved-place").textContent, $("saved-commands").textContent] = [
      saved.folder,
      saved.commands,
    ];
    $("saved-report").href = saved.report;
    showPart(true);
  } catch (problem) {
    if ([GONE, STOPPED].includes(problem.status)) throw problem;
    fill($("save-problem"), note({ message: problem.message, advice: problem.advice }, "poor"));
    showPart(false);
  }
};
