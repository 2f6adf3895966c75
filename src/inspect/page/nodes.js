// The nodes of a cluster and the links between them, with the buttons of `klamm cluster`.

import { byId, counted, duration, html, redraw, shortened, svg, visible } from "./dom.js";

/** @import { Cluster, ClusterNode, Control, Detail, Link, Replicas } from "./api.js" */

/**
 * @typedef {object} Nodes
 * @property {Cluster} [cluster] As the nodes tell it.
 * @property {Control} [control] As `klamm cluster` tells it.
 * @property {Detail} [detail]
 * @property {Replicas[]} partitions Those that are shown.
 * @property {boolean} hasButtons
 */

/** @typedef {ClusterNode & {state: string, health: string, remark: ?string}} Described */

const RING = { size: 220, radius: 80 };

/** For each action, the states that it leads from. */
const NODE_ACTIONS = {
  stop: /starting|running/,
  kill: /starting|running|frozen|stopping/,
  freeze: /starting|running/,
  thaw: /frozen/,
  restart: /running|stopped|killed|failed/,
};
const LINK_ACTIONS = { cut: /up|delayed/, delay: /./, heal: /cut|delayed/ };

/** @param {number | undefined} node */
export const badge = (node) =>
  node !== undefined && html("span", { class: "badge", title: `node ${node}` }, String(node));

/**
 * @param {Nodes} nodes
 * @returns {Described[]}
 */
function describe({ cluster, control }) {
  const ids = new Set([...(cluster?.nodes ?? []), ...(control?.nodes ?? [])].map((it) => it.id));
  return [...ids]
    .sort((a, b) => a - b)
    .map((id) => {
      const blank = { id, status: null, address: null, rack: null, is_voter: false, leads: 0, error: null };
      const node = cluster?.nodes.find((it) => it.id === id) ?? blank;
      const { state: own = "running", problem = null } = control?.nodes.find((it) => it.id === id) ?? {};
      const seen = node.error ? "unreachable" : node.status === "active" ? "running" : (node.status ?? "controller");
      const state = own === "running" && cluster ? seen : own;
      const isDown = /stopped|killed|failed|unreachable/.test(state);
      const isUp = state === "running" || (state === "controller" && cluster?.active_controller?.node === id);
      // Nobody asks a controller that is no broker how it is.
      const health = isDown ? "down" : isUp ? "up" : state === "controller" ? "unknown" : "troubled";
      return { ...node, state, health, remark: problem ?? (state === "unreachable" ? node.error : null) };
    });
}

/** @param {Link} link */
const condition = ({ state, delay_ms: ms }) => (state === "delayed" ? `+${duration(ms)}` : state);

/**
 * @param {Described[]} all
 * @param {Link[]} links
 * @param {number | undefined} controller
 */
function ring(all, links, controller) {
  /** @param {number} id */
  function place(id) {
    const angle = (2 * Math.PI * all.findIndex((it) => it.id === id)) / all.length;
    const radius = all.length > 1 ? RING.radius : 0;
    // A triangle is lower than its circle.
    const middle = RING.size / 2 + (all.length === 3 ? radius / 4 : 0);
    return { x: RING.size / 2 + radius * Math.sin(angle), y: middle - radius * Math.cos(angle) };
  }
  const lines = links.map((link) => {
    const [one, other] = link.nodes.map(place);
    const middle = { x: (one.x + other.x) / 2, y: (one.y + other.y) / 2 };
    return svg(
      "g",
      { class: "wire", "data-link-state": link.state },
      svg("line", { x1: one.x, y1: one.y, x2: other.x, y2: other.y }),
      link.state !== "up" && svg("text", middle, condition(link)),
    );
  });
  const r = Math.min(22, 130 / all.length);
  const dots = all.map(({ id, health }) => {
    const { x, y } = place(id);
    return svg(
      "g",
      { class: "dot", "data-health": health },
      id === controller && svg("circle", { class: "crown", cx: x, cy: y, r: r + 5 }),
      svg("circle", { cx: x, cy: y, r }),
      svg("text", { x, y, "font-size": Math.max(14, Math.min(r, (2.2 * r) / String(id).length)) }, String(id)),
    );
  });
  return [...lines, ...dots];
}

/**
 * @param {Record<string, RegExp>} actions
 * @param {string} state
 * @param {string} subject
 */
function buttons(actions, state, subject) {
  const hidden = state === "frozen" ? "freeze" : "thaw";
  const all = Object.entries(actions).flatMap(([action, from]) => {
    const name = action[0].toUpperCase() + action.slice(1);
    const facts = {
      "data-action": action,
      "aria-label": `${name} ${subject}`,
      "aria-disabled": `${!from.test(state)}`,
    };
    return action === hidden ? [] : [html("button", facts, name)];
  });
  return html("span", { class: "actions" }, ...all);
}

/**
 * @param {Described} node
 * @param {Nodes} nodes
 */
function nodeRow(node, { cluster, control, detail, partitions, hasButtons }) {
  const led = partitions.filter((it) => it.leader === node.id).map((it) => shortened(it.partition, 24));
  const named = led.slice(0, 3);
  const more = node.leads - named.filter((it) => !it.startsWith("__")).length;
  const leads = named.length > 0 ? named.join(", ") + (more > 0 ? ` +${more}` : "") : counted(more, "partition");
  const own = control?.nodes.find((it) => it.id === node.id)?.state;
  const title = [node.address, node.rack && `rack ${node.rack}`, node.is_voter && "voter"].filter(Boolean).join(" · ");
  return html(
    "li",
    { "data-key": node.id, "data-node": node.id },
    html("b", { title: visible(title) }, `node ${node.id}`),
    html("span", { class: "tag state", "data-health": node.health }, node.state),
    hasButtons && own && buttons(NODE_ACTIONS, own, `node ${node.id}`),
    html(
      "span",
      { class: "roles" },
      cluster?.active_controller?.node === node.id && html("span", { class: "role controller" }, "active controller"),
      detail?.coordinator?.node === node.id && html("span", { class: "role coordinator" }, "coordinator"),
      node.remark && html("span", { class: "hint" }, visible(node.remark)),
      node.status && (more > 0 || led.length > 0) && html("span", { class: "hint" }, `leads ${leads}`),
    ),
  );
}

/**
 * @param {Link} link
 * @param {boolean} hasButtons
 */
function linkRow(link, hasButtons) {
  const name = `link ${link.nodes.join("-")}`;
  return html(
    "li",
    { "data-key": name, "data-ends": link.nodes.join(" ") },
    html("b", {}, name),
    html("span", { class: "tag state", "data-link-state": link.state }, condition(link)),
    hasButtons && buttons(LINK_ACTIONS, link.state, name),
  );
}

/** @param {Nodes} nodes */
export function drawNodes(nodes) {
  const { cluster, control, hasButtons } = nodes;
  document.body.classList.toggle("cluster", Boolean(cluster ?? control));
  const [all, links] = [describe(nodes), control?.links ?? []];
  byId("ring", SVGSVGElement).setAttribute("viewBox", `0 0 ${RING.size} ${RING.size}`);
  redraw(byId("ring", SVGSVGElement), ...ring(all, links, cluster?.active_controller?.node));
  redraw(byId("node-list", HTMLElement), ...all.map((it) => nodeRow(it, nodes)));
  redraw(byId("link-list", HTMLElement), ...links.map((it) => linkRow(it, hasButtons)));
  byId("no-controller", HTMLElement).hidden = !cluster || cluster.active_controller !== null;
  byId("delay-choice", HTMLElement).hidden = !hasButtons || links.length === 0;
}
