// Builds elements. Strings only ever become text nodes, so no id, key or value can be markup.

/** @typedef {Node | string | false | null | undefined} Child */
/** @typedef {Record<string, string | number>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  for (const child of children) if (child) element.append(child);
  return element;
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => HTMLElement} */
export const html = (tag, attributes = {}, ...children) => fill(document.createElement(tag), attributes, children);

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function byId(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page has no #${id}`);
  return element;
}

/** @type {WeakMap<Element, string>} */
const drawn = new WeakMap();

/**
 * Redraws only when `data` has changed, which spares open menus, selections and tooltips.
 * @param {Element} parent
 * @param {unknown} data
 * @param {() => Node[]} build
 */
export function redraw(parent, data, build) {
  const key = JSON.stringify(data) ?? "";
  if (drawn.get(parent) === key) return;
  drawn.set(parent, key);
  parent.replaceChildren(...build());
}

/**
 * Shows the characters that would hide or reorder the text around them.
 * @param {string} text
 */
export const visible = (text) =>
  text.replace(/[\p{Cc}\u2028-\u202e\u2066-\u2069]/gu, (it) => `\\u${it.charCodeAt(0).toString(16).padStart(4, "0")}`);

/** @param {number} ms */
export function duration(ms) {
  if (ms < 10) return `${ms.toFixed(1)} ms`;
  if (ms < 1000) return `${ms.toFixed(0)} ms`;
  if (ms < 10_000) return `${(ms / 1000).toFixed(1)} s`;
  return ms < 120_000 ? `${(ms / 1000).toFixed(0)} s` : `${(ms / 60_000).toFixed(0)} min`;
}

/**
 * Partitions in the order of their numbers, and the broker's own after the user's.
 * @type {(a: string, b: string) => number}
 */
export const inPartitionOrder = (a, b) =>
  Number(a.startsWith("__")) - Number(b.startsWith("__")) || a.localeCompare(b, "en", { numeric: true });

/** @param {string} partition */
export const shortName = (partition) => visible(partition.replace(/^__consumer_offsets(?=$|-\d+$)/, "…offsets"));
