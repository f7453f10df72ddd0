// Draws over the stage. Places are in the frame's pixels, and sizes in the screen's.
import { pathThrough } from "../core/masks.js";

export const ACCENT = "#3fd0c0";

export class Pen {
  constructor(context, screenFromFrame) {
    Object.assign(this, { context, screenFromFrame });
  }

  onScreen([x, y]) {
    const place = this.screenFromFrame.transformPoint({ x, y });
    return [place.x, place.y];
  }

  #placed(path) {
    const placed = new Path2D();
    placed.addPath(path, this.screenFromFrame);
    return placed;
  }

  /** A line with a dark rim, which shows on bright tissue too. */
  stroke(path, colour, { width = 1.5, dash = [], rim = "#0009" } = {}) {
    const placed = this.#placed(path);
    this.context.setLineDash(dash);
    for (const [strokeStyle, lineWidth] of [
      [rim, width + 1.5],
      [colour, width],
    ]) {
      Object.assign(this.context, { strokeStyle, lineWidth, lineJoin: "round", lineCap: "round" });
      this.context.stroke(placed);
    }
    this.context.setLineDash([]);
  }

  fill(path, colour) {
    this.context.fillStyle = colour;
    this.context.fill(this.#placed(path), "evenodd");
  }

  line(points, colour, style) {
    this.stroke(pathThrough(points, false), colour, style);
  }

  /** A line through a point, reaching so far across and down the screen on either side. */
  tick([x, y], [across, down], colour) {
    const [dx, dy] = [across / this.screenFromFrame.a, down / this.screenFromFrame.d];
    this.line(
      [
        [x - dx, y - dy],
        [x + dx, y + dy],
      ],
      colour,
    );
  }

  handle(point, colour) {
    const { context } = this;
    Object.assign(context, { fillStyle: colour, strokeStyle: "#000", lineWidth: 1.5 });
    context.beginPath();
    context.arc(...this.onScreen(point), 4.5, 0, 2 * Math.PI);
    context.fill();
    context.stroke();
  }

  /** Words on a dark tag, centred `down` the screen from a point. */
  tag(words, point, colour, down = -16) {
    const { context } = this;
    const width = context.measureText(words).width + 12;
    const [x, y] = this.onScreen(point);
    context.fillStyle = "#0c1015d9";
    context.beginPath();
    context.roundRect(x - width / 2, y + down - 10, width, 20, 5);
    context.fill();
    Object.assign(context, { fillStyle: colour, textAlign: "center", textBaseline: "middle" });
    context.fillText(words, x, y + down + 0.5);
  }
}

/** A bar of a round length in the bottom left corner of a view. */
export function scaleBar({ context, width, height }, pixelsPerMm) {
  const fits = (mm) => mm * pixelsPerMm <= Math.min(width / 3, 110);
  const mm = [100, 50, 20, 10, 5, 2, 1, 0.5].find(fits) ?? 0.1;
  context.fillStyle = "#000000b0";
  context.fillRect(
    0,
    height - 25,
    24 + mm * pixelsPerMm + context.measureText(`${mm} mm`).width,
    25,
  );
  Object.assign(context, { fillStyle: "#c3ccd8", textAlign: "left", textBaseline: "middle" });
  context.fillRect(10, height - 14, mm * pixelsPerMm, 2);
  context.fillText(`${mm} mm`, 16 + mm * pixelsPerMm, height - 13);
}
