// Masks as the server keeps them: a box, and the lengths of the runs of 0s and 1s that fill it.
// Whole coordinates are the centres of pixels.

function pixelsOf({ width, height, runs }) {
  const pixels = new Uint8Array(width * height);
  let at = 0;
  runs.forEach((length, number) => {
    pixels.fill(number % 2, at, at + length);
    at += length;
  });
  return pixels;
}

/** The mask of the pixels that are set in a box, or null if none is. */
function packed(pixels, box) {
  let [left, top, right, bottom] = [Infinity, Infinity, -1, -1];
  for (let row = 0; row < box.height; row++) {
    const line = pixels.subarray(row * box.width, (row + 1) * box.width);
    if (!line.includes(1)) continue;
    [left, right] = [Math.min(left, line.indexOf(1)), Math.max(right, line.lastIndexOf(1))];
    [top, bottom] = [Math.min(top, row), row];
  }
  if (right < 0) return null;
  const runs = [0];
  for (let row = top; row <= bottom; row++) {
    for (let column = left; column <= right; column++) {
      if (pixels[row * box.width + column] === runs.length % 2) runs.push(0);
      runs[runs.length - 1]++;
    }
  }
  const [width, height] = [right - left + 1, bottom - top + 1];
  return { left: box.left + left, top: box.top + top, width, height, runs };
}

export function contains(mask, point) {
  const [column, row] = [Math.round(point[0]) - mask.left, Math.round(point[1]) - mask.top];
  return column >= 0 && column < mask.width && pixelsOf(mask)[row * mask.width + column] === 1;
}

export const areaOf = (mask) => mask.runs.reduce((sum, length, at) => sum + length * (at % 2), 0);
export const centreOf = (mask) => [mask.left + mask.width / 2, mask.top + mask.height / 2];

export function pathThrough(points, isClosed = true) {
  const path = new Path2D();
  for (const point of [points[0], ...points]) path.lineTo(...point);
  if (isClosed) path.closePath();
  return path;
}

/**
 * A mask, which may be null, with a shape added or erased, within a frame of this size.
 * The shape is the polygon of its `points`, or with a `radius` the stroke through them.
 */
export function painted(mask, { points, radius = 0, erases = false }, frame) {
  const corners = mask
    ? [
        [mask.left, mask.top],
        [mask.left + mask.width, mask.top + mask.height],
      ]
    : [];
  const [[left, right], [top, bottom]] = [frame.width, frame.height].map((side, axis) => {
    const places = [...points, ...corners].map((point) => point[axis]);
    return [
      Math.max(Math.floor(Math.min(...places) - radius), 0),
      Math.min(Math.ceil(Math.max(...places) + radius) + 1, side),
    ];
  });
  const box = { left, top, width: right - left, height: bottom - top };
  if (box.width <= 0 || box.height <= 0) return mask;

  const pixels = new Uint8Array(box.width * box.height);
  const before = mask && pixelsOf(mask);
  for (let row = 0; row < (mask?.height ?? 0); row++) {
    const line = before.subarray(row * mask.width, (row + 1) * mask.width);
    pixels.set(line, (mask.top - top + row) * box.width + mask.left - left);
  }
  const cover = coverOf(points, radius, box);
  for (let at = 0; at < pixels.length; at++) if (cover[4 * at + 3] > 127) pixels[at] = !erases;
  return packed(pixels, box);
}

function coverOf(points, radius, { left, top, width, height }) {
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  context.translate(0.5 - left, 0.5 - top);
  if (radius) {
    Object.assign(context, { lineWidth: 2 * radius, lineCap: "round", lineJoin: "round" });
    context.stroke(pathThrough([[points[0][0] + 0.01, points[0][1]], ...points], false));
  } else {
    context.fill(pathThrough(points));
  }
  return context.getImageData(0, 0, width, height).data;
}

const edges = new WeakMap();

/** The line round a mask and round its holes, with the pixels' steps smoothed out. */
export function edgeOf(mask) {
  if (!edges.has(mask)) {
    const path = new Path2D();
    for (const loop of loopsOf(mask)) path.addPath(pathThrough(smoothed(smoothed(loop))));
    edges.set(mask, path);
  }
  return edges.get(mask);
}

/** Walk between the pixels, with the inside on the right hand, from each top edge not yet passed. */
function* loopsOf(mask) {
  const { left, top, width, height } = mask;
  const [pixels, passed] = [pixelsOf(mask), new Uint8Array(width * height)];
  const isSet = (x, y) =>
    x >= 0 && x < width && pixels[Math.floor(y) * width + Math.floor(x)] === 1;
  for (let start = 0; start < pixels.length; start++) {
    if (!pixels[start] || passed[start] || (start >= width && pixels[start - width])) continue;
    const loop = [];
    let [x, y, dx, dy] = [start % width, Math.floor(start / width), 1, 0];
    do {
      if (dx === 1) passed[y * width + x] = 1;
      loop.push([left + x + dx / 2 - 0.5, top + y + dy / 2 - 0.5]);
      [x, y] = [x + dx, y + dy];
      if (!isSet(x + (dx - dy) / 2, y + (dy + dx) / 2)) [dx, dy] = [-dy, dx];
      else if (isSet(x + (dx + dy) / 2, y + (dy - dx) / 2)) [dx, dy] = [dy, -dx];
    } while (dx !== 1 || y * width + x !== start);
    yield loop;
  }
}

const smoothed = (loop) =>
  loop.map((point, at) =>
    point.map(
      (value, axis) => (loop.at(at - 1)[axis] + value + loop[(at + 1) % loop.length][axis]) / 3,
    ),
  );
