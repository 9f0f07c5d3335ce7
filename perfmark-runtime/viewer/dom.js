// Building the page. Text only ever becomes text nodes.
import { formatCount } from "./format.js";

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Partial<Omit<HTMLElementTagNameMap[Tag], "style">>} properties
 * @param {(Node | string)[]} children
 */
export function element(tag, properties = {}, children = []) {
  const made = document.createElement(tag);
  Object.assign(made, properties);
  for (const child of children) made.append(child);
  return made;
}

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @param {string} id */
export const canvasById = (id) => /** @type {HTMLCanvasElement} */ (byId(id));

/** @param {HTMLCanvasElement} canvas */
export const contextOf = (canvas) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** Gives a canvas a pixel for each of the screen's, and a pen in CSS pixels. @param {HTMLCanvasElement} canvas */
export function fittedContext(canvas) {
  const [width, height] = [canvas.clientWidth, canvas.clientHeight].map((size) => Math.round(size * devicePixelRatio));
  if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
  const pen = contextOf(canvas);
  pen.setTransform(devicePixelRatio, 0, 0, devicePixelRatio, 0, 0);
  return pen;
}

/** @template {HTMLElement} T @param {T} target @param {number} hue */
export function tinted(target, hue) {
  target.classList.add("tinted");
  target.style.setProperty("--hue", String(hue));
  return target;
}

/** @param {number} hue */
export const swatch = (hue) => tinted(element("span", { className: "swatch" }), hue);

/** @param {string} text */
export const hint = (text) => element("p", { className: "hint" }, [text]);

/** @param {string} text @param {() => void} onclick */
export const linkButton = (text, onclick) => element("button", { className: "jump", onclick }, [text]);

/**
 * The first things of a list, and a button that adds more in its own place.
 * @template T @param {T[]} things @param {(thing: T) => Node[]} show @param {(button: Node) => Element} wrap
 * @returns {Node[]}
 */
export function longList(things, show, wrap, atOnce = 100) {
  const [shown, rest] = [things.slice(0, atOnce).flatMap(show), things.slice(atOnce)];
  if (rest.length === 0) return shown;
  const showMore = () => more.replaceWith(...longList(rest, show, wrap, 1000));
  const more = wrap(linkButton(`Show ${formatCount(rest.length)} more`, showMore));
  return [...shown, more];
}

/** @param {string} id */
export function embeddedBytes(id) {
  const text = atob(byId(id).textContent ?? "");
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}

/**
 * Calls `move` while the pointer that went down is dragged, and `end` when it lets go.
 * @param {PointerEvent} down @param {(event: PointerEvent) => void} move @param {(event: PointerEvent) => void} [end]
 */
export function drag(down, move, end) {
  const target = /** @type {HTMLElement} */ (down.currentTarget);
  const listening = new AbortController();
  target.setPointerCapture(down.pointerId);
  target.addEventListener("pointermove", move, { signal: listening.signal });
  if (end) target.addEventListener("pointerup", end, { signal: listening.signal });
  target.addEventListener("lostpointercapture", () => listening.abort(), { once: true });
}
