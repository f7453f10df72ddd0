// Step 1: the clips, and each one's pixel size, frames and scanned region.
import { $, counted, fill, h, iconButton, onNumber, showValue } from "../core/dom.js";
import { choose } from "../core/files.js";
import { note } from "../core/messages.js";
import {
  isExamined,
  mainClip,
  readingOf,
  set,
  shownClip,
  shownFile,
  state,
  usedFrames,
  watch,
} from "../core/state.js";
import { change, changeReading } from "../core/work.js";
import { trim } from "../stage/timeline.js";
import { take } from "../stage/toolbar.js";
import { box, trace } from "../tools/region.js";
import { ruler } from "../tools/ruler.js";
import { goToStep } from "./header.js";

const TOOL_BUTTONS = { "use-ruler": ruler, "use-box": box, "use-trace": trace };
const otherClips = (clip) => state.work.clips.filter((each) => each !== clip);

function removeClip(clip) {
  const without = (each) => ({
    ...each.scale,
    cross: each.scale.cross.filter((file) => file !== clip.file),
  });
  change({ clips: otherClips(clip).map((each) => ({ ...each, scale: without(each) })) });
}

function rowFor(clip) {
  const [facts, found] = [state.files[clip.file], state.examined[clip.file]];
  const isOneOfSeveral = state.work.clips.length > 1;
  const role = clip === mainClip() ? "To measure" : "Can cross it";
  const about = isOneOfSeveral ? role : `${facts.width} × ${facts.height} pixels`;
  const onclick = () => set({ shown: clip.file, playing: false });
  return h(
    `li.item.row.${clip === shownClip() ? "chosen" : ""}`,
    { onclick },
    h(
      "div.grows",
      {},
      h("div.clipped", { title: facts.name }, facts.name),
      h(
        `small.${found?.problem ? "poor" : ""}`,
        {},
        `${about} · ${found?.problem ? "needs attention" : counted(facts.frames, "frame")}`,
      ),
    ),
    clip !== mainClip() &&
      iconButton("swap", "Measure this clip instead", () =>
        change({ clips: [clip, ...otherClips(clip)] }),
      ),
    isOneOfSeveral && iconButton("close", "Remove this clip", () => removeClip(clip)),
  );
}

/** Another clip of this size whose pixel size the user has given. */
function modelClip() {
  const { width, height } = shownFile();
  return otherClips(shownClip()).find(
    ({ file, reading }) =>
      (reading.ruler?.depth_mm || reading.spacing_mm) &&
      state.files[file].width === width &&
      state.files[file].height === height,
  );
}

function showOutput(id, words, tone = "") {
  Object.assign($(id), { textContent: words, className: tone });
}

function pixelAdvice(size, isGiven, marks) {
  if (size && !isGiven) return "The file records it.";
  if (shownClip() !== mainClip())
    return "That of the clip to measure. Both must be at the same depth setting.";
  if (marks) return "The yellow ticks should meet the ruler’s centimetres.";
  return isGiven ? "" : "The file does not record it. Take it from the ruler in the picture.";
}

function showPixelSize({ ruler: marks, spacing_mm: typed }, found) {
  const [size, isGiven] = [found?.spacing_mm, Boolean(marks || typed !== null)];
  const sides = new Set(size?.map((mm) => +mm.toPrecision(3)));
  showOutput(
    "pixel-size",
    size ? `${[...sides].join(" × ")} mm` : found ? "Needed" : "",
    size ? "" : "caution",
  );
  $("pixel-advice").textContent = found ? pixelAdvice(size, isGiven, marks) : "";
  $("ruler-field").hidden = !marks;
  $("reset-pixel").hidden = !isGiven;
  $("copy-pixel").hidden = Boolean(size) || !modelClip();
  showValue($("ruler-cm"), marks?.depth_mm && +(marks.depth_mm / 10).toPrecision(12));
  showValue($("spacing"), typed);
}

function showRegion({ crop, mask, pane }, found) {
  const size = found?.region?.size_mm?.map((mm) => mm.toFixed(mm < 20 ? 1 : 0));
  showOutput("region-size", size ? `${size.join(" × ")} mm` : "");
  $("reset-region").hidden = !crop && !mask;
  $("pane-field").hidden = shownFile().panes.length < 2;
  fill(
    $("pane"),
    new Option("Choose", ""),
    shownFile().panes.map((_, at) => new Option(at + 1)),
  );
  $("pane").value = pane ?? "";
}

watch(
  () => [state.work, shownClip(), state.examined],
  (work, clip, examined) => {
    const [found, [start, stop]] = [examined[clip.file], usedFrames(clip)];
    fill($("clips"), work.clips.map(rowFor));
    fill(
      $("clip-notes"),
      found?.problem && note(found.problem, "poor"),
      (found?.findings ?? [])
        .filter((each) => each.code !== "spacing_from_depth")
        .map((each) => note(each)),
    );
    showPixelSize(readingOf(clip), found);
    showRegion(readingOf(clip), found);
    showOutput("frames-kept", clip.reading.frames ? `${start} to ${stop - 1}` : "All");
    $("reset-trim").hidden = !clip.reading.frames;
    for (const id of ["pixel-size", "region-size"])
      $(id).classList.toggle("stale", !isExamined(clip));
    $("panel-clip").classList.toggle("of-crossing", clip !== mainClip());
  },
);
watch(
  () => [state.tool],
  (now) => {
    for (const [id, tool] of Object.entries(TOOL_BUTTONS)) $(id).ariaPressed = tool === now;
  },
);

for (const [id, tool] of Object.entries(TOOL_BUTTONS)) $(id).onclick = () => take(tool);
onNumber($("spacing"), (mm) => changeReading({ spacing_mm: mm, ruler: null }));
onNumber($("ruler-cm"), (cm) =>
  changeReading({
    ruler: { ...shownClip().reading.ruler, depth_mm: cm && +(10 * cm).toPrecision(12) },
  }),
);
$("copy-pixel").onclick = () =>
  changeReading({ ruler: modelClip().reading.ruler, spacing_mm: modelClip().reading.spacing_mm });
$("reset-pixel").onclick = () => changeReading({ ruler: null, spacing_mm: null });
$("trim-start").onclick = () => trim(state.frame, null);
$("trim-stop").onclick = () => trim(null, state.frame + 1);
$("reset-trim").onclick = () => changeReading({ frames: null });
$("reset-region").onclick = () => changeReading({ crop: null, mask: null });
$("pane").onchange = ({ target }) => changeReading({ pane: Number(target.value) || null });
$("add-clip").onclick = () => choose("clip");
$("clip-done").onclick = () => goToStep("scale");
