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

/** @param {Node} node */
const keyOf = (node) => `${node.nodeName} ${node instanceof Element ? (node.getAttribute("data-key") ?? "") : ""}`;

/**
 * @param {Node} old
 * @param {Node} fresh Of the same name.
 */
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element && fresh instanceof Element)) {
    old.nodeValue = fresh.nodeValue;
    return;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    // The page's policy allows a style to be set only through its object.
    if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, [...fresh.childNodes]);
}

/**
 * @param {Element} parent
 * @param {Node[]} fresh
 */
function updateChildren(parent, fresh) {
  const spare = Map.groupBy(parent.childNodes, keyOf);
  const kept = fresh.map((node) => spare.get(keyOf(node))?.shift());
  for (const node of [...spare.values()].flat()) node.remove();
  let next = parent.firstChild;
  for (const [index, old] of kept.entries()) {
    if (old) update(old, fresh[index]);
    if (old && old === next) next = old.nextSibling;
    else parent.insertBefore(old ?? fresh[index], next);
  }
}

/**
 * Makes `parent` hold `children` by changing only what differs, so that focus, selections, scroll positions and open
 * menus outlast a redraw. In a list, `data-key` tells which element is which.
 * @param {Element} parent
 * @param {Child[]} children
 */
export function redraw(parent, ...children) {
  const hadFocus = parent.contains(document.activeElement);
  updateChildren(parent, [...html("div", {}, ...children).childNodes]);
  if (!hadFocus || parent.contains(document.activeElement)) return;
  const heir = parent.closest("[tabindex]");
  if (heir instanceof HTMLElement) heir.focus({ preventScroll: true });
}

/**
 * Unlike a disabled button, it keeps the focus and can be reached by Tab.
 * @type {(id: string, isAvailable: boolean) => void}
 */
export const setAvailable = (id, isAvailable) =>
  byId(id, HTMLElement).setAttribute("aria-disabled", String(!isAvailable));

/**
 * Calls `act` when `key` is pressed by itself, unless the focus is on something that has its own use for it.
 * @param {string} key
 * @param {() => void} act
 */
export function onKey(key, act) {
  addEventListener("keydown", (event) => {
    if (event.key.toLowerCase() !== key.toLowerCase() || event.ctrlKey || event.metaKey || event.altKey) return;
    const users = key.length > 1 ? "input, select, dialog" : "[type=search], [type=password], select, dialog";
    if (event.defaultPrevented || (event.target instanceof Element && event.target.closest(users))) return;
    event.preventDefault();
    act();
  });
}

/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;

/** Widths are given in this unit, which follows the window. */
export const rem = () => parseFloat(getComputedStyle(document.documentElement).fontSize);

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

export const inNaturalOrder = new Intl.Collator("en", { numeric: true }).compare;

/**
 * Partitions in the order of their numbers, and the broker's own after the user's.
 * @type {(a: string, b: string) => number}
 */
export const inPartitionOrder = (a, b) =>
  Number(a.startsWith("__")) - Number(b.startsWith("__")) || inNaturalOrder(a, b);

/**
 * Leaves out the middle, since names tend to differ at their ends.
 * @param {string} text
 * @param {number} length
 */
export function shortened(text, length) {
  const all = [...visible(text)];
  return (all.length > length ? [...all.slice(0, length / 2), "…", ...all.slice(1 - length / 2)] : all).join("");
}
