// Takes in the files that the user chooses or drops, and hands them to the server.
import { ask, inStudy } from "./api.js";
import { $, h } from "./dom.js";
import { report } from "./messages.js";
import { withProgress } from "./progress.js";
import { mainClip, set, state } from "./state.js";
import { begin, change, changeScale } from "./work.js";

const stem = (name) => name.replace(/\.[^.]*$/, "");
const COMPANIONS = [
  [/\.csv$/i, /\.json$/i],
  [/\.(mhd|nhdr)$/i, /\.z?raw(\.gz)?$/i],
];
const accompanies = (other, file) =>
  other.name.startsWith(`${stem(file.name)}.`) &&
  COMPANIONS.some(([lead, rest]) => lead.test(file.name) && rest.test(other.name));
const kindOf = (name) =>
  /\.json$/i.test(name) ? "probe" : /\.csv$/i.test(name) ? "poses" : "clip";

/** Each file with those that belong to it, such as poses.csv with poses.json. */
function bundled(files, kind) {
  return files
    .filter((file) => !files.some((lead) => accompanies(file, lead)))
    .map((lead) => ({
      name: lead.name,
      kind: kind ?? kindOf(lead.name),
      files: [lead, ...files.filter((other) => accompanies(other, lead))],
    }));
}

/** Let the user choose files of a kind: clip, probe or poses. */
export function choose(kind) {
  const input = h("input", { type: "file", multiple: kind !== "probe" });
  input.onchange = () => takeIn(bundled([...input.files], kind));
  input.click();
}

/** Add the files that `read` gives to the open study, or else begin a study with them. */
export async function addFiles(title, read) {
  if (!state.work) set({ study: (await ask("POST", "studies")).study });
  try {
    adopt(await withProgress(title, read));
  } finally {
    if (!state.work) await ask("DELETE", `studies/${state.study}`);
  }
}

/** A file that is refused does not hold up the others. */
async function takeIn(bundles) {
  await addFiles("Opening", async (tell) => {
    const added = [];
    for (const bundle of bundles) await upload(bundle, tell).then((one) => added.push(one), report);
    return added;
  });
}

async function upload({ name, kind, files, isFolder = false }, tell) {
  const size = files.reduce((sum, file) => sum + file.size, 0);
  const { upload } = await ask("POST", inStudy("uploads"), { size });
  for (const [done, file] of files.entries()) {
    tell(`Copying ${name}`, done, files.length);
    await ask("PUT", inStudy(`uploads/${upload}?name=${encodeURIComponent(file.name)}`), file);
  }
  return ask("POST", inStudy(`uploads/${upload}`), { name, kind, is_folder: isFolder });
}

/** Make files that the server has read a part of the work. */
function adopt(added) {
  const clips = added.filter((one) => one.clip).map((one) => one.clip);
  if (!state.work && !clips.length) {
    if (added.length) report({ message: "Open a clip first." });
    return;
  }
  set({
    files: { ...state.files, ...Object.fromEntries(added.map((one) => [one.file, one.facts])) },
  });
  if (!state.work) begin({ clips });
  else if (clips.length) addClips(clips);
  for (const { file, facts } of added.filter((one) => !one.clip))
    changeScale({ [facts.kind]: file, same_settings: false });
}

function addClips(clips) {
  change({ clips: [...state.work.clips, ...clips] });
  if (state.step === "scale") {
    changeScale({ cross: [...mainClip().scale.cross, ...clips.map((clip) => clip.file)] });
  } else {
    set({ step: "clip", shown: clips[0].file, frame: 0 });
  }
}

async function dropped(transfer) {
  const entries = [...transfer.items].map((item) => item.webkitGetAsEntry());
  const plain = [...transfer.files].filter((_, at) => !entries[at]?.isDirectory);
  const folders = await Promise.all(
    entries
      .filter((entry) => entry?.isDirectory)
      .map(async (entry) => ({
        name: entry.name,
        kind: "clip",
        isFolder: true,
        files: await filesIn(entry),
      })),
  );
  return [...bundled(plain), ...folders];
}

async function filesIn(folder) {
  const [reader, entries] = [folder.createReader(), []];
  for (let some; (some = await new Promise((...then) => reader.readEntries(...then))).length;) {
    entries.push(...some.filter((entry) => entry.isFile && !entry.name.startsWith(".")));
  }
  return Promise.all(entries.map((entry) => new Promise((...then) => entry.file(...then))));
}

const isBusy = () => Boolean(document.querySelector("dialog[open]"));
document.ondragover = (event) => {
  event.preventDefault();
  $("dropping").hidden = isBusy() || !event.dataTransfer.types.includes("Files");
};
document.ondragleave = (event) => {
  if (!event.relatedTarget) $("dropping").hidden = true;
};
document.ondrop = async (event) => {
  event.preventDefault();
  $("dropping").hidden = true;
  if (!isBusy() && event.dataTransfer.files.length) await takeIn(await dropped(event.dataTransfer));
};
