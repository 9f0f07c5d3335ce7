// Text on a canvas: measured, and cut between whole letters.
import { contextOf, element } from "./dom.js";

export const FONT = "11.5px system-ui, sans-serif";

const LETTERS = new Intl.Segmenter();
const isPlain = (/** @type {string} */ text) => /^[ -~\u00b5\u00b7]*$/.test(text);

export class Typeface {
  /** @param {string} font */
  constructor(font) {
    this.font = font;
    this.pen = Object.assign(contextOf(element("canvas")), { font });
    /** Measuring is slow, and a picture has thousands of captions. @type {Map<string, number>} */
    this.widths = new Map();
  }

  /** @param {string} letter */
  widthOfLetter(letter) {
    if (!this.widths.has(letter)) this.widths.set(letter, this.pen.measureText(letter).width);
    return this.widths.get(letter) ?? 0;
  }

  /** @param {string} text */
  widthOf(text) {
    let width = 0;
    for (const letter of lettersOf(text)) width += this.widthOfLetter(letter);
    return width;
  }

  /** As much of its start as fits. @param {string} text @param {number} room */
  cut(text, room) {
    const roomBeforeDots = room - this.widthOfLetter("…");
    let [width, kept] = [0, 0];
    for (const letter of lettersOf(text)) {
      width += this.widthOfLetter(letter);
      if (width > room) return kept > 0 ? `${text.slice(0, kept)}…` : "";
      if (width <= roomBeforeDots) kept += letter.length;
    }
    return text;
  }
}

/** An emoji or a letter with its accents is one. @param {string} text @returns {Iterable<string>} */
export function* lettersOf(text) {
  if (isPlain(text)) return yield* text;
  for (const { segment } of LETTERS.segment(text)) yield segment;
}

export const REGULAR = new Typeface(FONT);
export const BOLD = new Typeface(`600 ${FONT}`);
