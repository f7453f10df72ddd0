// The tools of each step, the hint for the one in use, and the controls of the picture.
import { $, fill, h, icon } from "../core/dom.js";
import { mainClip, set, shownClip, shownFile, state, watch } from "../core/state.js";
import { distance } from "../tools/distance.js";
import { ellipse } from "../tools/ellipse.js";
import { brush, freehand, seed } from "../tools/outline.js";
import { box, trace } from "../tools/region.js";
import { ruler } from "../tools/ruler.js";
import { fit } from "./stage.js";

export const TOOLS = {
  clip: [ruler, box, trace],
  scale: [],
  measure: [seed, ellipse, freehand, brush, distance],
};
const USUAL_HINT = "Scroll to move through the frames. Ctrl and scroll zooms; dragging pans.";

/** While the clip is prepared, a tool can be put down again. */
export function take(tool) {
  if (shownClip() === mainClip())
    set({ tool: state.step === "clip" && tool === state.tool ? null : tool });
}

function buttonFor(tool) {
  const title = `${tool.title} (${tool.key.toUpperCase()})`;
  return h(
    "button",
    { id: `tool-${tool.name}`, title, onclick: () => take(tool) },
    icon(tool.icon),
    h("span", {}, tool.title),
  );
}

const usableTools = () => (shownClip() === mainClip() && TOOLS[state.step]) || TOOLS.scale;

watch(
  () => [usableTools(), state.step],
  (tools, step) => {
    fill($("tools"), tools.map(buttonFor));
    if (!tools.includes(state.tool)) set({ tool: step === "measure" ? seed : null });
  },
);
watch(
  () => [usableTools(), state.tool],
  (tools, tool) => {
    for (const each of tools) $(`tool-${each.name}`).ariaPressed = each === tool;
    $("hint").textContent = $("hint").title = tool?.hint ?? USUAL_HINT;
  },
);
watch(
  () => [shownFile().has_flow, state.showsFlow],
  (hasFlow, showsFlow) => {
    Object.assign($("flow"), { hidden: !hasFlow, ariaPressed: showsFlow });
  },
);

$("fit").onclick = fit;
$("flow").onclick = () => set({ showsFlow: !state.showsFlow });
$("brightness").oninput = ({ target }) =>
  $("study").style.setProperty("--brightness", `brightness(${target.value})`);
