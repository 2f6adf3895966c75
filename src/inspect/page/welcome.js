// What stands at the top when there is no transaction to show.

import { byId, html, redraw, visible } from "./dom.js";

/** @import { Bootstrap, Topic } from "./api.js" */

const TOPIC = "demo";

/** @type {(...parts: (Node | string)[]) => HTMLElement} */
const headline = (...parts) => html("div", { class: "headline" }, html("b", { class: "id" }, ...parts));

/**
 * @param {string} id
 * @param {boolean} isLive
 */
export const unknownId = (id, isLive) => [
  headline(`Unknown transactional id: ${visible(id)}`),
  html(
    "p",
    {},
    isLive
      ? "No producer has used it on this broker, or it has expired. "
      : "No producer has used it up to this step. ",
    html("a", { href: "#" }, "Show the latest transaction"),
  ),
];

/**
 * @param {?Bootstrap} bootstrap Without one, there is no broker to send anything to.
 * @param {Topic[]} topics
 */
export function welcome(bootstrap, topics) {
  if (!bootstrap) return [headline("No transactions yet")];
  const host = bootstrap.host ?? location.hostname;
  const address = /^[^[].*:|^:/.test(host) ? `'[${host}]:${bootstrap.port}'` : `${host}:${bootstrap.port}`;
  const target = `--bootstrap ${address}${bootstrap.is_secured ? " --command-config client.properties" : ""}`;
  const create = topics.some((it) => it.name === TOPIC)
    ? ""
    : `klamm topic create ${TOPIC} --partitions 3 ${target} &&\n`;
  const command = `${create}printf 'one\\ntwo\\nthree\\n' | klamm produce ${TOPIC} --transactional-id ${TOPIC} --round-robin ${target}`;
  const login = bootstrap.is_secured && " This broker needs your TLS or SASL settings, in client.properties.";
  return [
    headline("No transactions yet"),
    html("p", {}, "Run this in a terminal, and a transaction of three records appears here.", login),
    html("div", { class: "command" }, html("pre", { id: "command" }, command), html("button", { id: "copy" }, "Copy")),
  ];
}

export function watchWelcome() {
  byId("summary", HTMLElement).addEventListener("click", ({ target }) => {
    if (!(target instanceof Element && target.id === "copy")) return;
    const command = byId("command", HTMLElement);
    // The selection shows what is copied, and is there for Ctrl+C where the browser denies the clipboard.
    getSelection()?.selectAllChildren(command);
    navigator.clipboard?.writeText(command.textContent ?? "").then(
      () => redraw(target, "Copied"),
      () => {},
    );
  });
}
