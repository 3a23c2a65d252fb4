// What a task would land, and apart from that what it has not committed.

import { invoke } from "./bridge.js";
import { faint, h, show } from "./dom.js";

const OPEN_AT_FIRST = 5;
const MAX_LINES = 5000;
/** @type {Record<string, string | undefined>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** A file's changes, or all of it if it has none. @param {string} taskId @param {string} path @param {string} [repo] */
export async function patch(taskId, path, scope = "task", repo = undefined) {
  /** @type {{kind: string, text?: string, truncated?: boolean}} */
  const { kind, text, truncated } = await invoke("worktree-diff-file", { "task-id": taskId, path, scope, repo });
  if (!text) return faint(kind === "binary" ? "It is not text." : "There is no such file, or it has no lines to show.");
  const all = text.replace(/\n$/, "").split("\n");
  const lines = all.slice(kind === "diff" ? Math.max(all.findIndex((line) => line.startsWith("@@")), 0) : 0);
  const line = (/** @type {string} */ text) => h("span", { class: kind === "diff" ? KINDS[text[0]] : undefined }, `${text}\n`);
  const isCut = truncated || lines.length > MAX_LINES;
  return [h("pre", { class: "diff", tabindex: "0" }, lines.slice(0, MAX_LINES).map(line)), isCut && faint("The rest is not shown.")];
}

/** One for each of the task's repositories. @param {string} taskId @returns {Promise<RepoDiff[]>} */
export async function changesOf(taskId) {
  const changes = await invoke("worktree-diff", { "task-id": taskId });
  return changes.repos ?? [changes];
}

/** What a person should know before a merge. @param {RepoDiff} repo */
export const cautions = ({ name, conflicts, warnings = [] }) =>
  [...(conflicts ? [`it conflicts in ${conflicts.join(", ")}`] : []), ...warnings].map((text) =>
    h("p", { class: "card task", "data-tone": "warning" }, name && `${name}: `, text),
  );

/** @param {string} taskId @param {RepoDiff[]} repos @param {string} [wanted] The one file to unfold. */
export function diff(taskId, repos, wanted) {
  let count = 0;
  /** @param {string} path @param {string} scope @param {string} [repo] */
  function file(path, scope, repo) {
    const body = h("div");
    const isOpen = wanted ? path === wanted : count++ < OPEN_AT_FIRST;
    const toggle = () => show(body, path, () => patch(taskId, path, scope, repo));
    return h("details", { open: isOpen ? "" : undefined, toggle }, h("summary", {}, path), body);
  }
  /** @param {RepoDiff} repo */
  function changes({ name, base, tip, files, truncated }) {
    const part = (/** @type {string} */ scope, /** @type {string} */ title) => {
      const own = files.filter((it) => it.scope === scope);
      return own.length > 0 && [h("h2", {}, name && `${name}: `, title), own.map(({ path }) => file(path, scope, name))];
    };
    return [part("branch", `Committed, ${tip?.slice(0, 8)} against ${base}`), part("working", "Not committed, so it would not land"), truncated && faint("More files have changed.")];
  }
  const isListed = (/** @type {string | undefined} */ path) => repos.some(({ files }) => files.some((it) => path === undefined || it.path === path));
  return [wanted && !isListed(wanted) && file(wanted, "task"), isListed(undefined) ? repos.map(changes) : faint("Nothing has changed.")];
}
