// A vessel's diameter along its centreline.
import { cleared, h } from "../core/dom.js";

export function vesselProfile({ along_mm: along, diameter_mm: diameters, table }, colour) {
  const canvas = h("canvas.profile", { role: "img", ariaLabel: "The diameter along the vessel" });
  requestAnimationFrame(() => {
    const { context, width, height } = cleared(canvas);
    const [widest, length, base] = [Math.max(...diameters), along.at(-1) - along[0], height - 18];
    const area = new Path2D();
    along.forEach((mm, at) =>
      area.lineTo(
        (width * (mm - along[0])) / length,
        base - ((base - 24) * diameters[at]) / widest,
      ),
    );
    Object.assign(context, { strokeStyle: colour, lineWidth: 1.5, fillStyle: `${colour}26` });
    context.stroke(area);
    area.lineTo(width, base);
    area.lineTo(0, base);
    context.fill(area);
    context.fillStyle = "#97a4b5";
    context.fillText(`Diameter, up to ${widest.toFixed(1)} mm`, 0, 15);
    context.fillText("0", 0, height - 4);
    context.textAlign = "right";
    context.fillText(`${length.toFixed(0)} mm along it`, width, height - 4);
  });
  return h(
    "div.vessel",
    {},
    canvas,
    table.map(([what, words]) => h("div.field", {}, h("small", {}, what), h("output", {}, words))),
  );
}
