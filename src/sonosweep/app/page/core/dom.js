// Builds elements. Strings always become text, never markup.
import { ICONS } from "./icons.js";

export const $ = (id) => document.getElementById(id);

/** An element from "tag.class.class", its properties, and those of its children that are given. */
export function h(selector, properties = {}, ...children) {
  const [tag, ...classes] = selector.split(".").filter(Boolean);
  const element = Object.assign(document.createElement(tag), properties);
  element.classList.add(...classes);
  return fill(element, ...children);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat().filter(Boolean));
  return element;
}

export function icon(name) {
  const [svg, path] = ["svg", "path"].map((tag) =>
    document.createElementNS("http://www.w3.org/2000/svg", tag),
  );
  svg.setAttribute("viewBox", "0 0 24 24");
  svg.classList.add("icon");
  svg.ariaHidden = "true";
  path.setAttribute("d", ICONS[name]);
  return fill(svg, path);
}

export function drawIcons(root) {
  for (const each of root.querySelectorAll("[data-icon]")) each.prepend(icon(each.dataset.icon));
}

/** A button without words. Its click does not also choose the row that it is in. */
export function iconButton(name, title, act) {
  const onclick = (event) => {
    event.stopPropagation();
    act();
  };
  return h("button.plain", { title, onclick }, icon(name));
}

/** Show a value in a field, unless the user is typing there. */
export function showValue(input, value) {
  if (document.activeElement !== input) input.value = value ?? "";
}

/** Call `act` with the number that was entered, or with null for an empty field. */
export function onNumber(input, act) {
  input.onchange = () => act(Number.isFinite(input.valueAsNumber) ? input.valueAsNumber : null);
}

/** A canvas's context, cleared and sharp, which draws in CSS pixels. */
export function cleared(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight];
  const sides = [width, height].map((side) => Math.round(side * devicePixelRatio));
  if (canvas.width !== sides[0] || canvas.height !== sides[1])
    [canvas.width, canvas.height] = sides;
  const context = canvas.getContext("2d");
  context.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  context.clearRect(0, 0, width, height);
  context.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  return { context, width, height };
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
