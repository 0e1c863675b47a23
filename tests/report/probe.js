// What browser.rs puts in scope of each question that it asks of a report's page.

/** @param {string} selector */
export const all = (selector) =>
  /** @type {HTMLElement[]} */ ([...document.querySelectorAll(selector)]);

/** @param {string} selector */
export const one = (selector) => all(selector)[0];

/** @param {string} selector */
export const texts = (selector) => all(selector).map((node) => node.textContent);

/** @param {string} selector */
export const box = (selector) => one(selector).getBoundingClientRect();

/** @param {string} selector */
export const style = (selector) => getComputedStyle(one(selector));

/** @param {string} selector */
export function lines(selector) {
  const range = document.createRange();
  range.selectNodeContents(one(selector));
  return range.getClientRects().length;
}

export const rows = () =>
  all("#classes tr").map((row) => [...row.children].map((cell) => cell.textContent));

/** Input that came before it has then been handled. */
export const drawn = () =>
  new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)));

/**
 * @param {string} selector
 * @param {number} across
 */
export async function pointIn(selector, across) {
  one(selector).scrollIntoView({ block: "center" });
  await drawn();
  const { left, top, width, height } = box(selector);
  return { x: left + across * width, y: top + height / 2 };
}

/**
 * Whether it lies on the screen, with nothing over its middle.
 * @param {string} selector
 */
export function isInSight(selector) {
  const { left, right, top, bottom } = box(selector);
  const front = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
  const isInside = left >= 0 && top >= 0 && right <= innerWidth && bottom <= innerHeight + 1;
  return isInside && one(selector).contains(front);
}

/** What each part of the page shows of its snapshot. */
export const view = () => ({
  slider: /** @type {HTMLInputElement} */ (one("#slider")).valueAsNumber,
  texts: texts("#label, #totals"),
  now: one("#chart .now").getAttribute("d"),
  map: all("#map i").map((square) => square.style.cssText),
  rows: rows(),
});
