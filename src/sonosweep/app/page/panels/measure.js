// Step 3: each structure's millilitres, and the distances.
import { $, counted, fill, h, icon, iconButton, showValue } from "../core/dom.js";
import { note } from "../core/messages.js";
import { goToFrame, mainClip, set, state, usedFrames, watch } from "../core/state.js";
import {
  blank,
  canFollow,
  chosen,
  colourOf,
  endHere,
  eraseHere,
  follow,
  put,
  remove,
  structureOf,
  structures,
  visit,
} from "../core/structures.js";
import { changeClip } from "../core/work.js";
import { letterOf } from "../stage/marks.js";
import { distance } from "../tools/distance.js";
import { vesselProfile } from "../views/profile.js";
import { goToStep } from "./header.js";

const ERASERS = [
  ["before", "Erase its outlines before this frame", () => endHere(0)],
  ["here", "Erase its outline on this frame (Delete)", eraseHere],
  ["after", "Erase its outlines after this frame", () => endHere(1)],
];
const rows = new Map(); // by label. They last, so that a name can be typed while numbers come in.

function rowFor(label) {
  const change = (changes) => put({ ...structureOf(label), ...changes });
  const name = h("input.name", { ariaLabel: "Name", maxLength: 80, spellcheck: false });
  name.onchange = () => change({ name: name.value.trim() || `Structure ${label}` });
  const vessel = h("input", {
    type: "checkbox",
    onchange: () => change({ is_vessel: vessel.checked }),
  });
  const title = "Carry the outlines that you drew or corrected through the sweep (F)";
  const follower = h("button.follow", { title, onclick: follow }, icon("follow"), "Follow");
  const [amount, notes] = [h("div.amount"), h("div")];
  const element = h(
    "li.item.structure",
    { onclick: () => chosen()?.label === label || visit(structureOf(label)) },
    h(
      "div.row",
      {},
      h("span.chip", {}, `${label}`),
      name,
      iconButton("trash", "Delete this structure", () => remove(label)),
    ),
    amount,
    h(
      "div.actions",
      {},
      h("div.row", {}, follower, h("label.check.end", {}, vessel, "Measure as a vessel")),
      h(
        "div.erasers.faint",
        {},
        "Erase",
        ERASERS.map(([words, title, onclick]) => h("button.link", { title, onclick }, words)),
      ),
    ),
    notes,
  );
  element.style.setProperty("--colour", colourOf(label));

  function show(structure) {
    const found = structure.outlines.length ? state.measured[label] : null;
    element.classList.toggle("chosen", structure === chosen());
    showValue(name, structure.name);
    [vessel.checked, follower.disabled] = [structure.is_vessel, !canFollow(structure)];
    follower.classList.toggle("primary", structure.outlines.length === 1 && canFollow(structure));
    for (const each of [amount, notes])
      each.classList.toggle("stale", Boolean(found) && found.of !== structure);
    fill(amount, amountOf(structure, found));
    fill(
      notes,
      structure.outlines.length > 1 && found?.problem && note(found.problem),
      found?.findings?.map((finding) => note(finding)),
    );
  }
  return { element, show };
}

function amountOf({ label, outlines }, found) {
  if (!outlines.length) return h("small", {}, "Click inside it, or draw round it.");
  if (outlines.length === 1) return h("small", {}, "Press Follow, or outline it on more frames.");
  if (!found) return h("small", {}, "Measuring…");
  if (found.problem) return null;
  const [number, unit] = found.amount.split(" ");
  return [
    h("div", {}, h("b", {}, number), ` ${unit}`),
    h("small", {}, `${found.interval} · ${counted(found.outlined_frames, "outline")}`),
    found.vessel && vesselProfile(found.vessel, colourOf(label)),
  ];
}

watch(
  () => [structures(), state.measured, state.label],
  (all) => {
    for (const { label } of all) if (!rows.has(label)) rows.set(label, rowFor(label));
    const [elements, list] = [all.map(({ label }) => rows.get(label).element), $("structures")];
    if (
      elements.length !== list.children.length ||
      elements.some((each, at) => each !== list.children[at])
    ) {
      fill(list, elements);
    }
    for (const structure of all) rows.get(structure.label).show(structure);
    $("no-structures").hidden = all.length > 0;
  },
);

function distanceRow(marks, at, all) {
  const found = state.distances?.of === all ? state.distances.found[at] : null;
  const frames = new Set(marks.map(([frame]) => frame - usedFrames(mainClip())[0]));
  const place = `${frames.size > 1 ? "frames" : "frame"} ${[...frames].join(" and ")}`;
  const onclick = () => goToFrame(marks[state.frame === marks[0][0] ? 1 : 0][0]);
  return h(
    "li.item.row",
    { onclick },
    h("span.chip", {}, letterOf(at)),
    h(
      "div.grows",
      {},
      found?.problem
        ? h("small.caution", {}, found.problem.message)
        : [
            h("b", {}, found?.amount ?? "…"),
            h("small", {}, [found?.interval, place].filter(Boolean).join(" · ")),
          ],
    ),
    iconButton("trash", "Delete this distance", () =>
      changeClip(mainClip(), { distances: all.toSpliced(at, 1) }),
    ),
  );
}

watch(
  () => [mainClip().distances, state.distances],
  (all) => {
    fill($("distances"), all.map(distanceRow));
    $("no-distances").hidden = all.length > 0;
  },
);

// The numbers are never shown without the doubts about the sweep that they come from.
watch(
  () => [state.reconstruction],
  (found) => {
    if (!found) return;
    const shown = note({ message: found.headline }, found.verdict);
    shown
      .querySelector("p")
      .append(" ", h("button.link", { onclick: () => goToStep("scale") }, "See why"));
    const exact = {
      message: "The poses state no uncertainty, so the intervals leave out their error.",
    };
    fill(
      $("sweep-verdict"),
      found.verdict !== "good" && shown,
      found.has_exact_poses && note(exact, "info"),
    );
    $("sweep-verdict").hidden = !$("sweep-verdict").children.length;
  },
);

$("add-structure").onclick = () => {
  const empty = structures().find((each) => !each.outlines.length);
  if (empty) visit(empty);
  else put(blank());
};
$("add-distance").onclick = () => set({ tool: distance });
