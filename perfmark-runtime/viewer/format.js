// Numbers and names, for people.

/** @type {[number, string][]} */
const UNITS = [
  [1e9, "s"],
  [1e6, "ms"],
  [1e3, "µs"],
];

/** As Rust does it: `toFixed` rounds an exact half up, and not to the even digit. @param {number} value @param {number} decimals */
function toFixedHalfEven(value, decimals) {
  const [, beforeHalf] = new RegExp(`^(\\d+\\.\\d{${decimals}})50*$`).exec(value.toFixed(60)) ?? [];
  const staysEven = beforeHalf && /[02468]\.?$/.test(beforeHalf);
  return (staysEven ? Number(beforeHalf) : value).toFixed(decimals);
}

/** A time with three significant digits. @param {number} nanos */
export function formatTime(nanos) {
  const [size, unit] = UNITS.find(([size]) => nanos >= size * 0.9995) ?? [];
  if (!size) return `${Math.round(nanos)} ns`;
  const value = nanos / size;
  return `${toFixedHalfEven(value, Number(value < 99.95) + Number(value < 9.995))} ${unit}`;
}

/** A moment, with the digits that tell it from one a `step` away. @param {number} nanos @param {number} step */
export function formatMoment(nanos, step) {
  const [size, unit] = UNITS.find(([size]) => nanos >= size) ?? [1, "ns"];
  return `${(nanos / size).toFixed(Math.max(0, Math.ceil(Math.log10(size / step) - 1e-9)))} ${unit}`;
}

/** @param {number} number */
export const formatCount = (number) => number.toLocaleString("en-US");

/** A size with three significant digits. @param {number} bytes */
export function formatBytes(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 4);
  const value = bytes / 1024 ** power;
  const decimals = power === 0 ? 0 : Number(value < 99.95) + Number(value < 9.995);
  return `${toFixedHalfEven(value, decimals)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** A counter's value, of any size. Whole numbers keep all their digits. @param {number} value @param {number} digits */
export function formatValue(value, digits) {
  const size = Math.abs(value);
  if (size >= 1e21 || (size > 0 && size < 1e-6)) return String(Number(value.toPrecision(digits)));
  if (size >= 10 ** digits || Number.isInteger(value)) return formatCount(Math.round(value));
  return value.toLocaleString("en-US", { maximumSignificantDigits: digits });
}

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {number} count @param {string} noun */
export const counted = (count, noun) => `${formatCount(count)} ${noun}${count === 1 ? "" : "s"}`;

/** Shows the characters that are invisible, or that would reorder the text around them. @param {string} text */
export function printable(text) {
  return text.replace(/[\p{Cc}\u202a-\u202e\u2066-\u2069]/gu, (letter) => {
    return { "\n": "\\n", "\t": "\\t", "\r": "\\r" }[letter] ?? `\\u{${letter.charCodeAt(0).toString(16)}}`;
  });
}
