// Starts the page. The address names the study, so a reload comes back to it.
import { ask } from "./core/api.js";
import { drawIcons } from "./core/dom.js";
import { report } from "./core/messages.js";
import { set, state } from "./core/state.js";
import { keepNow, loadStudy } from "./core/work.js";
import { showStart } from "./panels/start.js";
import { resume } from "./panels/header.js";
import "./panels/clip.js";
import "./panels/scale.js";
import "./panels/measure.js";
import "./panels/save.js";
import "./panels/shortcuts.js";
import "./stage/timeline.js";
import "./stage/toolbar.js";
import "./views/planes.js";
import "./views/solid.js";

// Each study starts from a fresh page, so nothing of one patient's can show beside another's.
addEventListener("hashchange", () => keepNow().then(() => location.reload()));
addEventListener("unhandledrejection", (event) => report(event.reason));
document.addEventListener("click", ({ target }) => {
  if (target.closest("[data-closes]")) target.closest("dialog").close();
});
drawIcons(document);

set({ colours: await ask("GET", "colours") });
try {
  if (location.hash.length > 1) await loadStudy(location.hash.slice(1));
} catch (error) {
  report(error);
}
if (state.work) await resume();
else await showStart();
