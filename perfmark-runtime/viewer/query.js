// What a query means. Each of its terms must match: `key=value` a whole tag, and any other a part of the name or of
// a tag, or an outcome.
import { FLAG, items, remarksOf, tagsOf, trace } from "./data.js";
import { printable } from "./format.js";

/** Spaces end a term, except within quotes or a pair. The closing quote may be still to come. */
const TERM = /(?:(?<==)(?:' '|\(-?\d+, -?\d+\))|"(?:\\.|[^"\\])*"?|[^\s"])+/g;
/** So much of an outcome must be typed, or every `e` would find them. */
const SHORTEST_OUTCOME = 4;

const knownKeys = new Set(trace.keys.map((key) => key.toLowerCase()));

/** Undoes the quotes and escapes of the command's output. @param {string} text */
function unquoted(text) {
  const inside = /^"((?:\\.|[^"\\])*)\\?"?$/.exec(text) ?? /^'(.+)'$/.exec(text);
  if (!inside) return text;
  const unescape = (/** @type {string} */ whole, /** @type {string} */ code, /** @type {string} */ letter) => {
    if (code) return parseInt(code, 16) <= 0x10ffff ? String.fromCodePoint(parseInt(code, 16)) : whole;
    return { n: "\n", t: "\t", r: "\r", 0: "\0" }[letter] ?? letter;
  };
  return printable(inside[1].replace(/\\(?:u\{([\da-f]+)\}|(.))/g, unescape));
}

/** @param {string} typed */
function parseTerm(typed) {
  // The printed summary cuts long tags.
  const whole = typed.replace(/…$/, "");
  const [, key, value] = /^([^="]+)=(.*)$/.exec(whole) ?? [];
  if (!knownKeys.has(key)) return { text: unquoted(whole), isTag: false, isOpen: true };
  const isOpen = whole !== typed || value === "" || /^"(?:\\.|[^"\\])*$/.test(value);
  return { text: `${key}=${unquoted(value)}`, isTag: true, isOpen };
}

/** By task, each tag in lower case and between line feeds, which no printable text has. @type {string[]} */
const searchableTags = new Array(items.count);

/** @param {number} task */
function tagLines(task) {
  if (trace.bytes[items.tagsAt[task]] === 0) return "";
  return (searchableTags[task] ??= `\n${tagsOf(task)
    .map((tag) => tag.join("="))
    .join("\n")}\n`.toLowerCase());
}

/** @param {number} task @param {string} text */
const hasOutcome = (task, text) =>
  (items.flags[task] & (FLAG.outcome | FLAG.lostStart | FLAG.lostTags)) > 0 &&
  text.length >= SHORTEST_OUTCOME &&
  remarksOf(task).some((remark) => ` ${remark}`.includes(` ${text}`));

/** Undefined if it is empty. @param {string} typed */
export function parseQuery(typed) {
  const terms = (typed.toLowerCase().match(TERM) ?? []).map(parseTerm);
  if (terms.length === 0) return undefined;
  const tests = terms.map(({ text, isTag, isOpen }) => {
    const inTags = isTag ? `\n${text}${isOpen ? "" : "\n"}` : text;
    // The summary lengthens a name that two sites have.
    const namesOf = (/** @type {typeof trace.labels[number]} */ { name, site }) => [
      name,
      trace.sites[site]?.name ?? "",
    ];
    const inName = trace.labels.map(
      (label) => !isTag && namesOf(label).some((name) => name.toLowerCase().includes(text)),
    );
    return (/** @type {number} */ task) =>
      inName[items.label[task]] || tagLines(task).includes(inTags) || hasOutcome(task, text);
  });
  return {
    matchesTask: (/** @type {number} */ task) => tests.every((test) => test(task)),
    matchesName: (/** @type {string} */ name) => terms.every(({ text }) => name.toLowerCase().includes(text)),
  };
}
