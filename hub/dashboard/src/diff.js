// What a task would land, and apart from that what it has not committed.

import { invoke } from "./bridge.js";
import { faint, fill, h, live, show } from "./dom.js";
import { fleet } from "./fleet.js";

const OPEN_AT_FIRST = 5;
const MAX_LINES = 5000;
const GARBLED = "Its name is not UTF-8, so its patch cannot be asked for. worktree-diff-file --path . has it.";
/** @type {Record<string, string | undefined>} */
const KINDS = { "+": "added", "-": "removed", "@": "hunk" };

/** Whether a file was last unfolded, so that a diff that is drawn again stays as it was left. @type {Map<string, boolean>} */
const unfolded = new Map();

/** A file's changes, or all of it if it has none. @param {string} taskId @param {string} path @param {string} [repo] @returns {Promise<Patch>} */
export const readPatch = (taskId, path, scope = "task", repo = undefined) => invoke("worktree-diff-file", { "task-id": taskId, path, scope, repo });

/** @param {Patch} patch */
export function patch({ path, kind, text, truncated }) {
  if (kind === "binary") return faint("It is not text.");
  if (kind === "empty") return faint(path.includes("\ufffd") ? GARBLED : "There is no such file.");
  if (!text) return faint("It is empty.");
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

/** Whoever calls this draws it, so Land is held to these commits. @param {string} taskId @param {RepoDiff[]} repos @param {string} [wanted] The one file to unfold. */
export function diff(taskId, repos, wanted) {
  fleet.seen.set(taskId, repos);
  let count = 0;
  /** @param {ChangedFile} file @param {string} [repo] */
  function file({ path, scope, oldPath, added, deleted, change, garbled }, repo) {
    const [body, id] = [h("div"), JSON.stringify([taskId, repo, scope, path])];
    const isOpen = wanted ? path === wanted : (unfolded.get(id) ?? count < OPEN_AT_FIRST);
    count += 1;
    // Asked for by one name, a renamed file is all new, which would hide the lines that it has lost.
    const read = () => Promise.all((oldPath ? [oldPath, path] : [path]).map((name) => readPatch(taskId, name, scope, repo)));
    const toggle = () => {
      if (!details.open) return;
      if (garbled) fill(body, faint(GARBLED));
      else if (oldPath && added === 0 && deleted === 0) fill(body, faint("No line has changed."));
      else if (scope === "branch") show(body, path, async () => (await read()).map(patch));
      // An uncommitted line can change and leave every count as it was.
      else live(body, read, (patches) => patches.map(patch));
    };
    const summary = h("summary", { click: () => unfolded.set(id, !details.open) }, path, change && h("span", { class: "faint" }, ` (${change})`));
    /** @type {HTMLDetailsElement} */
    const details = h("details", { open: isOpen ? "" : undefined, toggle }, summary, body);
    return details;
  }
  /** @param {RepoDiff} repo */
  function changes({ name, base, tip, files, truncated }) {
    const part = (/** @type {string} */ scope, /** @type {string} */ title) => {
      const own = files.filter((it) => it.scope === scope);
      return own.length > 0 && [h("h2", {}, name && `${name}: `, title), own.map((it) => file(it, name))];
    };
    return [part("branch", `Committed, ${tip?.slice(0, 8)} against ${base}`), part("working", "Not committed, so it would not land"), truncated && faint("More files have changed.")];
  }
  const isListed = (/** @type {string | undefined} */ path) => repos.some(({ files }) => files.some((it) => path === undefined || it.path === path));
  return [wanted && !isListed(wanted) && file({ path: wanted, scope: "task" }), isListed(undefined) ? repos.map(changes) : faint("Nothing has changed.")];
}
