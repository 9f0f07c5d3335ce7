// Tables that sort by a click on a column's title.
import { element } from "./dom.js";
import { formatTime } from "./format.js";

/**
 * @template Row
 * @typedef {{title: string, value: (row: Row) => number | string, show?: (row: Row) => (Node | string)[], className?: string}} Column
 */

/** @template Row @param {Row[]} rows @param {Column<Row>[]} columns @param {string} sortedBy @param {(row: Row) => void} [choose] */
export function sortableTable(rows, columns, sortedBy, choose) {
  const lines = rows.map((row) => {
    const cells = columns.map(({ value, show, className = "" }) =>
      element("td", { className }, show?.(row) ?? [String(value(row))]),
    );
    return { row, line: element("tr", choose ? { className: "jumps", onclick: () => choose(row) } : {}, cells) };
  });
  const body = element(
    "tbody",
    {},
    lines.map(({ line }) => line),
  );
  const heads = columns.map(({ title, value, className = "" }) => {
    const onclick = () => {
      const ascending = head.ariaSort ? head.ariaSort === "descending" : typeof value(rows[0]) === "string";
      for (const other of heads) other.ariaSort = null;
      head.ariaSort = ascending ? "ascending" : "descending";
      lines.sort(
        (a, b) => (value(a.row) < value(b.row) ? -1 : Number(value(a.row) > value(b.row))) * (ascending ? 1 : -1),
      );
      for (const { line } of lines) body.append(line);
    };
    /** @type {HTMLTableCellElement} */
    const head = element("th", { className, ariaSort: title && title === sortedBy ? "descending" : null }, [
      element("button", { onclick }, [title]),
    ]);
    return head;
  });
  return element("table", {}, [element("thead", {}, [element("tr", {}, heads)]), body]);
}

/** @template {string} Key @param {Key} key @param {string} title @returns {Column<Record<Key, number>>} */
export const timeColumn = (key, title = key) => ({
  title,
  value: (row) => row[key],
  show: (row) => [formatTime(row[key])],
});
