// Who holds which record of a share group, and why a record has come again.

import { byId, html, redraw, shortened } from "./dom.js";

/** @import { SharePartition, SharedRecords } from "./api.js" */

/** @param {SharedRecords} records */
function line({ first_offset: first, last_offset: last, detail }) {
  return html("li", {}, html("b", {}, first === last ? `${first}` : `${first}–${last}`), ` ${detail}`);
}

/** @param {SharePartition} share */
function entry({ group, topic, partition, start_offset: start, is_full: isFull, records, left_out: leftOut }) {
  const title = `${shortened(group, 60)} in ${shortened(topic, 60)}-${partition}`;
  const full = isFull ? ", and gets no new record until that one is done" : "";
  return html(
    "li",
    { "data-key": `${topic}-${partition} ${group}` },
    html("b", {}, title),
    ` is done up to offset ${start}${full}`,
    html("ul", {}, ...records.map(line), leftOut > 0 && html("li", {}, `and ${leftOut} more`)),
  );
}

/** @param {SharePartition[]} shares */
export function drawShares(shares) {
  byId("shares", HTMLElement).hidden = shares.length === 0;
  redraw(byId("share-list", HTMLElement), ...shares.map(entry));
}
