// Light and dark, and the colours that the canvases take from the style sheet.
import { hueOf, trace } from "./data.js";
import { byId, contextOf, element } from "./dom.js";
import { announce } from "./state.js";

export const colours = { page: "", panel: "", line: "", text: "", muted: "", accent: "", warning: "", danger: "" };

/** For each label, its colour as a pixel of an `ImageData`. */
export const palette = { pixels: new Uint32Array() };

const THEME_KEY = "perfmark.theme";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");

/** @param {boolean} dark */
function applyTheme(dark) {
  document.documentElement.dataset.theme = dark ? "dark" : "light";
  byId("theme").textContent = dark ? "Light" : "Dark";
  const probe = document.body.appendChild(element("span"));
  /** @param {string} colour */
  const computed = (colour) => {
    probe.style.color = colour;
    return getComputedStyle(probe).color;
  };
  Object.assign(colours, Object.fromEntries(Object.keys(colours).map((name) => [name, computed(`var(--${name})`)])));
  probe.remove();

  // The same as `.tinted` in the style sheet.
  const pen = contextOf(element("canvas", { width: 360, height: 1 }));
  for (let hue = 0; hue < 360; hue++) {
    pen.fillStyle = `hsl(${hue} ${dark ? "42% 27%" : "62% 76%"})`;
    pen.fillRect(hue, 0, 1, 1);
  }
  const byHue = new Uint32Array(pen.getImageData(0, 0, 360, 1).data.buffer);
  palette.pixels = Uint32Array.from(trace.labels, ({ site }) => byHue[Math.round(hueOf(site))]);
  announce("view");
}

/** A browser may forbid a file its storage. @param {string} [chosen] */
function rememberedTheme(chosen) {
  try {
    if (chosen) localStorage.setItem(THEME_KEY, chosen);
    return localStorage.getItem(THEME_KEY);
  } catch {
    return null;
  }
}

export function startTheme() {
  const applyWanted = () => applyTheme((rememberedTheme() ?? (prefersDark.matches ? "dark" : "light")) === "dark");
  applyWanted();
  prefersDark.addEventListener("change", applyWanted);
  byId("theme").addEventListener("click", () => {
    applyTheme(document.documentElement.dataset.theme !== "dark");
    rememberedTheme(document.documentElement.dataset.theme);
  });
}
