// The Files, Diff and Browser panel of a task.

import { decode, invoke } from "./bridge.js";
import { diff, patch, readPatch } from "./diff.js";
import { button, faint, fill, h, live, outward, row, show } from "./dom.js";

const VIEWS = /** @type {const} */ ([["files", "Files"], ["diff", "Diff"], ["browser", "Browser"]]);
const PICTURE = /\.(png|jpe?g|gif|webp)$/i;
const DOCUMENT = /\.(md|html?|svg)$/i;
const MAX_FILES = 300;

/** @param {string} taskId @param {string} path */
async function preview(taskId, path) {
  const read = () => invoke("worktree-file", { "task-id": taskId, path });
  // A picture is too large to be read again and again.
  if (PICTURE.test(path)) return contents(await read());
  return DOCUMENT.test(path) ? live(h("div"), read, contents) : live(h("div"), () => readPatch(taskId, path), patch);
}

/** @param {{path: string, mime: string, base64: string}} file */
function contents({ path, mime, base64 }) {
  if (/^image\/(png|jpeg|gif|webp)$/.test(mime)) return h("img", { alt: path, src: `data:${mime};base64,${base64}` });
  const text = new TextDecoder().decode(decode(base64));
  // With nothing allowed: no script, no form, and no origin.
  const frame = /^(text\/html|image\/svg)/.test(mime) && h("iframe", { title: path, sandbox: "", srcdoc: text });
  return [frame, h("pre", { tabindex: "0" }, text)];
}

/** @param {string} taskId @param {PanelState} state */
async function files(taskId, state) {
  /** @type {{files: string[], truncated?: boolean}} */
  const { files: all, truncated } = await invoke("worktree-files", { "task-id": taskId });
  const [list, chosen] = [h("div", { class: "files" }), h("div")];
  const filter = h("input", { type: "search", "aria-label": "Filter the files", placeholder: "Filter", input: () => narrow() });
  const open = (/** @type {string} */ path) => {
    state.path = path;
    show(chosen, path, async () => [h("p", {}, h("strong", {}, path)), await preview(taskId, path)]);
  };
  function narrow() {
    const found = all.filter((path) => path.toLowerCase().includes(filter.value.toLowerCase()));
    const isCut = truncated || found.length > MAX_FILES;
    fill(list, found.slice(0, MAX_FILES).map((path) => button(path, () => open(path))), isCut && faint("There are more."));
  }
  narrow();
  if (state.path) open(state.path);
  return [row(filter), list, chosen];
}

/** @param {PanelState} state @param {(state: PanelState) => void} go */
function browser({ url, verdict }, go) {
  const address = h("input", { type: "url", pattern: "https?://.*", required: "", "aria-label": "Address", value: url });
  const submit = (/** @type {Event} */ event) => {
    event.preventDefault();
    go({ view: "browser", url: address.value });
  };
  const canFrame = url && (!verdict || (verdict.reachable && verdict.frameable));
  return [
    h("form", { class: "row", submit }, address, h("button", {}, "Go"), url && outward(url, "Open in a new tab")),
    // The page keeps its own origin. It cannot be this one, which allows no frame around it.
    canFrame && h("iframe", { title: url, src: url, sandbox: "allow-scripts allow-forms allow-same-origin", referrerpolicy: "no-referrer" }),
    url && !canFrame && faint(`It cannot be shown here: ${verdict?.reason}.`),
  ];
}

/** @param {string} taskId @param {(state?: PanelState) => void} go */
export function panel(taskId, go) {
  const [tabs, body] = [row(), h("div", { class: "card" })];
  /** @type {PanelState | undefined} */
  let shown;
  let opened = 0;
  return {
    element: h("aside", { "aria-label": "Panel" }, h("h2", {}, "Panel"), tabs, body),
    /** @param {PanelState | undefined} state @param {Changes | undefined} changes */
    update(state, changes) {
      opened += Number(state !== shown);
      shown = state;
      const tab = (/** @type {(typeof VIEWS)[number]} */ [view, label]) =>
        button(label, () => go(state?.view === view ? undefined : { view }), state?.view === view);
      show(tabs, state?.view ?? null, () => VIEWS.map(tab));
      body.hidden = !state;
      show(body, [opened, state?.view !== "browser" && changes], () => {
        if (state?.view === "browser") return browser(state, go);
        if (state?.view === "files") return files(taskId, state);
        return state && changes && (changes.error ? faint(changes.error) : diff(taskId, changes.repos, state.path));
      });
    },
  };
}
