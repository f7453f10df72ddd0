// The shown clip's frames. Those near the present one are fetched ahead, so scrubbing never waits.
import { inStudy, request } from "../core/api.js";
import { shownClip, shownFile, state, watch } from "../core/state.js";

const FETCHED_AHEAD = 600; // frames on either side, as JPEG
const MAX_DECODED = 24;

let source = null; // { path, query, count, fetched, decoded }
let isFetchingAhead = false;

function jpegOf({ path, query, fetched }, frame) {
  if (!fetched.has(frame)) {
    const jpeg = request("GET", `${path}/${frame}${query}`).then((response) => response.blob());
    jpeg.catch(() => fetched.delete(frame));
    fetched.set(frame, jpeg);
  }
  return fetched.get(frame);
}

/** A frame of the shown clip, ready to draw. */
export function pictureOf(frame) {
  const { decoded } = source;
  const picture = decoded.get(frame) ?? jpegOf(source, frame).then(createImageBitmap);
  picture.catch(() => decoded.delete(frame));
  decoded.delete(frame);
  decoded.set(frame, picture);
  if (decoded.size > MAX_DECODED) {
    const [[oldest, unused]] = decoded;
    decoded.delete(oldest);
    unused.then(
      (bitmap) => bitmap.close(),
      () => {},
    );
  }
  return picture;
}

function nearestMissing() {
  for (let away = 0; away <= FETCHED_AHEAD; away++) {
    for (const frame of [state.frame + away, state.frame - away]) {
      if (frame >= 0 && frame < source.count && !source.fetched.has(frame)) return frame;
    }
  }
  return null;
}

async function fetchAhead() {
  if (isFetchingAhead) return;
  isFetchingAhead = true;
  for (const frame of source.fetched.keys()) {
    if (Math.abs(frame - state.frame) > 2 * FETCHED_AHEAD) source.fetched.delete(frame);
  }
  try {
    for (let frame; (frame = nearestMissing()) !== null;) await jpegOf(source, frame);
  } catch {
    // The stage reports it when it needs that frame.
  }
  isFetchingAhead = false;
}

watch(
  () => [shownClip().file, state.showsFlow],
  (file, showsFlow) => {
    source = {
      path: inStudy(`files/${file}/frames`),
      query: showsFlow ? "?flow" : "",
      count: shownFile().frames,
      fetched: new Map(),
      decoded: new Map(),
    };
  },
);
watch(() => [source, state.frame], fetchAhead);
