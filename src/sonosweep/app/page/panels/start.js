// The start screen: open clips, try the demo's, or go on with earlier work.
import { ask, inStudy } from "../core/api.js";
import { $, counted, fill, h, iconButton } from "../core/dom.js";
import { addFiles, choose } from "../core/files.js";
import { confirmed } from "../core/messages.js";

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

export async function showStart() {
  const studies = await ask("GET", "studies");
  fill($("studies"), studies.map(rowFor));
  $("earlier").hidden = !studies.length;
  $("start").hidden = false;
}

function rowFor({ study, clips, structures, changed_s: changedS }) {
  const names = clips.join(", ");
  const forget = async () => {
    const consequence =
      `The outlines on ${names} go, and so does sonosweep’s copy of any clip ` +
      "that you dropped. Your own files and saved results stay.";
    if (!(await confirmed("Delete this work?", consequence, "Delete"))) return;
    await ask("DELETE", `studies/${study}`);
    await showStart();
  };
  return h(
    "li.row",
    {},
    h(
      "a.row",
      { href: `#${study}` },
      h("span.clipped", {}, names),
      h("span.faint.end", {}, structures > 0 && counted(structures, "structure")),
      h("span.faint", {}, WHEN.format(1000 * changedS)),
    ),
    iconButton("trash", "Delete this work", forget),
  );
}

$("choose-clips").onclick = () => choose("clip");
$("demo").onclick = () =>
  addFiles("Simulating the demo’s clips", () => ask("POST", inStudy("demo")));
