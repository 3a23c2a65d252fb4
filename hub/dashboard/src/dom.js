// Building the page. Strings only ever become text nodes.

/** @param {Child} child @returns {(Node | string)[]} */
function nodes(child) {
  if (Array.isArray(child)) return child.flatMap(nodes);
  if (child === false || child == null) return [];
  return [typeof child === "number" ? String(child) : child];
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | ((event: Event) => unknown) | undefined>} attributes A function handles that event.
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined) element.setAttribute(name, value);
  }
  element.append(...nodes(children));
  return element;
}

/** Replaces an element's children, and keeps the keyboard's place among them. @param {Element} element @param {Child[]} children */
export function fill(element, ...children) {
  const mark = (/** @type {Element} */ it) => it.getAttribute("href") ?? it.textContent;
  const focused = document.activeElement && element.contains(document.activeElement) ? mark(document.activeElement) : null;
  element.replaceChildren(...nodes(children));
  const again = focused && [...element.querySelectorAll("a, button")].find((it) => mark(it) === focused);
  if (again instanceof HTMLElement) again.focus({ preventScroll: true });
}

/** @type {WeakMap<Element, string>} */
const keys = new WeakMap();

/**
 * Fills an element, unless it was last filled for the same `key`. Only the newest answer is shown, or else why there is none.
 * @param {Element} element @param {unknown} key @param {() => Child | Promise<Child>} render
 */
export async function show(element, key, render) {
  const text = JSON.stringify(key);
  if (keys.get(element) === text) return;
  keys.set(element, text);
  let content;
  try {
    content = await render();
  } catch (error) {
    content = faint(reason(error));
  }
  if (keys.get(element) === text) fill(element, content);
}

/** @type {WeakMap<Element, () => Promise<void>>} */
const readers = new WeakMap();

/**
 * Shows what `read` gives, now and at each `refresh`. An answer that is the same as the last redraws nothing.
 * @template Answer
 * @param {HTMLElement} element @param {() => Promise<Answer>} read @param {(answer: Answer) => Child} render
 */
export function live(element, read, render) {
  let asked = 0;
  async function again() {
    const turn = ++asked;
    const answer = read();
    const key = await answer.catch(reason);
    if (turn === asked) await show(element, key, () => answer.then(render));
  }
  element.dataset.live = "";
  readers.set(element, again);
  again();
  return element;
}

/** Reads again whatever is `live` in `root` and not folded away. @param {Element} root */
export const refresh = (root) =>
  Promise.all([...root.querySelectorAll("[data-live]")].filter((it) => !it.closest("details:not([open])")).map((it) => readers.get(it)?.()));

/** @param {unknown} error */
export const reason = (error) => (error instanceof Error ? error.message : String(error));

/** @param {Child[]} children */
export const faint = (...children) => h("p", { class: "faint" }, children);

/** @param {string} text @param {string} [tone] */
export const tag = (text, tone) => h("span", { class: "tag", "data-tone": tone }, text);

/** @param {Child[]} children */
export const row = (...children) => h("div", { class: "row" }, children);

/** @param {string} label @param {() => unknown} click @param {boolean} [pressed] */
export const button = (label, click, pressed) => h("button", { type: "button", click, "aria-pressed": pressed?.toString() }, label);

/** @param {string} title @param {Child[]} children */
export const section = (title, ...children) => h("section", { "aria-label": title }, h("h2", {}, title), children);

/** A link that leaves the dashboard, if the address is one of the web. @param {string} url @param {string} label */
export const outward = (url, label) =>
  /^https?:\/\//.test(url) ? h("a", { href: url, target: "_blank", rel: "noopener noreferrer" }, label) : label;

const TOAST_MS = 8000;
const MAX_TOASTS = 4;

/** An error, or what is still pending, stays until it is closed. @param {string} title @param {string} [tone] @param {string} [body] */
export function toast(title, tone, body) {
  const [all, card] = [document.getElementById("toasts"), h("div", { class: "card", "data-tone": tone }, title, body && faint(body))];
  all?.append(card);
  if (all && all.children.length > MAX_TOASTS) all.firstChild?.remove();
  if (tone === "error" || tone === "pending") card.append(row(button("Close", () => card.remove())));
  else setTimeout(() => card.remove(), TOAST_MS);
  return card;
}
