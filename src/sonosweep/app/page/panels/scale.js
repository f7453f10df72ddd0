// Step 2: what gives the scale, the reconstruction, and the verdict on it.
import { $, fill, h, onNumber, showValue } from "../core/dom.js";
import { choose } from "../core/files.js";
import { note } from "../core/messages.js";
import { reconstruct } from "../core/results.js";
import { goToFrame, mainClip, state, usedFrames, watch } from "../core/state.js";
import { changeScale } from "../core/work.js";
import { goToStep } from "./header.js";

const NUMBERS = { length: "length_mm", "length-sd": "length_sd_mm", fan: "fan_deg" };
const FILES = {
  probe: "A calibration of this probe, at these settings.",
  poses: "A table, with its .json file if it has one.",
};

const clipFiles = () => state.work.clips.map((clip) => clip.file);
const choices = () => [...$("crossing").querySelectorAll("input")];

function crossingChoice({ file }) {
  const onchange = () =>
    changeScale({
      cross: choices()
        .filter((each) => each.checked)
        .map((each) => each.value),
    });
  return h(
    "label.check",
    {},
    h("input", { type: "checkbox", value: file, onchange }),
    h("span.clipped", {}, state.files[file].name),
  );
}

// A field changes as the user presses on the next control, so that one must neither move nor be
// replaced. Hence the choices last, the card grows during typing, and an old verdict only fades.
watch(clipFiles, () => fill($("crossing"), state.work.clips.slice(1).map(crossingChoice)));
$("length").oninput = () => $("by-length").classList.add("used");
watch(
  () => [state.step],
  () => {
    $("verdict").hidden = !state.reconstruction;
  },
);

watch(
  () => [mainClip().scale, ...clipFiles()],
  (scale, file) => {
    $("scale-advice").textContent = state.files[file].has_poses
      ? "This clip carries a tracker’s poses, so it needs none of these."
      : "The pictures show the path, but not its size. Give one or more of these.";
    for (const choice of choices()) choice.checked = scale.cross.includes(choice.value);
    $("by-cross").classList.toggle("used", scale.cross.length > 0);
    $("by-length").classList.toggle("used", scale.length_mm !== null);
    for (const [id, field] of Object.entries(NUMBERS)) showValue($(id), scale[field]);
    for (const [kind, about] of Object.entries(FILES)) {
      $(`by-${kind}`).classList.toggle("used", scale[kind] !== null);
      $(`${kind}-name`).textContent = state.files[scale[kind]]?.name ?? about;
      $(`choose-${kind}`).textContent = scale[kind] ? "Remove" : "Open…";
    }
    $("same-settings").checked = scale.same_settings;
    $("direction").value = scale.direction ?? "";
    $("motion").open ||= scale.fan_deg !== null || scale.direction !== null;
  },
);

watch(
  () => [state.reconstruction],
  (found) => {
    $("reconstruct").textContent = found ? "Next: measure" : "Reconstruct";
    Object.assign($("verdict"), { className: found ? "" : "stale", inert: !found });
    if (!found) return;
    $("verdict").hidden = false;
    fill(
      $("verdict"),
      note({ message: found.headline, advice: found.length }, found.verdict),
      found.findings.map((finding) => note(finding, found.verdict === "good" ? "info" : "caution")),
      found.mirror_note &&
        h(
          "details",
          {},
          h("summary", {}, "Left and right may be swapped"),
          note({ message: found.mirror_note }, "info"),
        ),
    );
    $("verdict").scrollIntoView();
  },
);

for (const [id, field] of Object.entries(NUMBERS))
  onNumber($(id), (value) => changeScale({ [field]: value }));
onNumber($("length"), (mm) =>
  changeScale({ length_mm: mm, ...(mm === null && { length_sd_mm: null }) }),
);
for (const kind of Object.keys(FILES)) {
  $(`choose-${kind}`).onclick = () =>
    mainClip().scale[kind] ? changeScale({ [kind]: null, same_settings: false }) : choose(kind);
}
$("add-cross").onclick = () => choose("clip");
$("same-settings").onchange = ({ target }) => changeScale({ same_settings: target.checked });
$("direction").onchange = ({ target }) => changeScale({ direction: target.value || null });
$("reconstruct").onclick = async () => {
  if (state.reconstruction) return goToStep("measure");
  await reconstruct();
  const [start, stop] = usedFrames(mainClip());
  if (state.frame === start) goToFrame((start + stop) / 2);
};
