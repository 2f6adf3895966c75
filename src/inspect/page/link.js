// Says whether the page is live, and asks for the token.

import { Refusal, keepToken, keptToken } from "./api.js";
import { byId, duration, redraw, visible } from "./dom.js";

/** Data of this age is not called live, whatever the reason for it. */
const STALE_MS = 3000;
const CHECK_EVERY_MS = 250;

const login = byId("login", HTMLFormElement);
const tokenField = byId("token", HTMLInputElement);

/** When the page asked for what it now shows. */
let shownAt = Date.now();
let hasShown = false;
/** @type {unknown} */
let failure;

function drawLink() {
  const refusal = failure instanceof Refusal ? failure : undefined;
  const [isLocked, age] = [refusal?.status === 401, Date.now() - shownAt];
  const link = isLocked ? "locked" : failure || age > STALE_MS ? "lost" : hasShown ? "live" : "connecting";
  const cause = refusal ? visible(refusal.message) : "the broker does not answer";
  document.body.dataset.link = link;
  redraw(byId("link", HTMLElement), link === "lost" ? `not live: ${cause}` : link);
  const since = duration(Math.max(10_000, age - (age % 10_000)));
  const stale = age < 10_000 ? "This is the last that it showed." : `This is what it showed over ${since} ago.`;
  redraw(byId("stale", HTMLElement), link === "lost" && hasShown && stale);

  const isWrong = isLocked && refusal?.token && refusal.token === keptToken();
  redraw(byId("login-problem", HTMLElement), isWrong && "That token is wrong.");
  tokenField.setAttribute("aria-invalid", String(Boolean(isWrong)));
  const wasHidden = login.hidden;
  login.hidden = !isLocked;
  if (isLocked && wasHidden) tokenField.focus();
  if (!isLocked && !wasHidden) byId("chosen", HTMLElement).focus();
}

/** @param {number} askedAt */
export function noteShown(askedAt) {
  [shownAt, hasShown, failure] = [askedAt, true, undefined];
  drawLink();
}

/** @param {unknown} error */
export function noteFailure(error) {
  failure = error;
  drawLink();
}

/** @param {() => void} onToken */
export function watchLink(onToken) {
  // A frozen broker gives no error, so only a clock can notice it.
  setInterval(drawLink, CHECK_EVERY_MS);
  document.addEventListener("visibilitychange", drawLink);
  login.addEventListener("submit", (event) => {
    event.preventDefault();
    keepToken(tokenField.value.trim());
    tokenField.select();
    drawLink();
    onToken();
  });
}
