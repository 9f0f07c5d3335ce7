// Numbers and names, for people.

/** @type {[number, string][]} */
const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
];

/** A time with three significant digits. @param {number} nanos */
export function formatTime(nanos) {
  const [size, unit] = UNITS.find(([size]) => nanos >= size * 0.9995) ?? [];
  if (!size) return `${Math.round(nanos)} ns`;
  const value = nanos / size;
  return `${value.toFixed(Number(value < 99.95) + Number(value < 9.995))} ${unit}`;
}

/** A moment, with the digits that tell it from one a `step` away. @param {number} nanos @param {number} step */
export function formatMoment(nanos, step) {
  const [size, unit] = UNITS.find(([size]) => nanos >= size) ?? [1, "ns"];
  return `${(nanos / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)))} ${unit}`;
}

/** @param {number} number */
export const formatCount = (number) => number.toLocaleString("en-US");

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Shows the characters that are invisible, or that would reorder the text around them. @param {string} text */
export function printable(text) {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (letter) => {
    return { "\n": "\\n", "\t": "\\t", "\r": "\\r" }[letter] ?? `\\u{${letter.charCodeAt(0).toString(16)}}`;
  });
}
