// One task's page.

import { composer, landing, questions } from "./actions.js";
import { invoke, tell } from "./bridge.js";
import { cautions, changesOf } from "./diff.js";
import { button, faint, h, outward, reason, refresh, row, section, show, tag } from "./dom.js";
import { NOT_STARTED, activity, facts, fleet, isWaiting, place, results, total, words } from "./fleet.js";
import { panel } from "./panel.js";
import { poll } from "./poll.js";
import { attach } from "./terminal.js";

/** Below this the panel is under the rest, and no cue opens it. */
const wide = matchMedia("(min-width: 52rem)");

/** @param {Card} card */
async function stages(card) {
  const { task } = card;
  /** @type {Attempt | undefined} */
  const attempt = (await invoke("collect", { "task-ids": [task.id] })).tasks[0];
  // The answer may be newer than the card.
  const hasLanded = (attempt ?? task).landed !== undefined;
  const reached = {
    Started: card.tabs.length > 0 || card.states.length > 0,
    Committed: hasLanded || (attempt && (total(attempt, ({ base }) => base.ahead) ?? 0) > 0),
    Reported: task.report !== undefined,
    Verified: attempt?.verdict?.passed && attempt.verdict.stale === false && !attempt.verdict.dirty,
    "Pull request": task.prStatus !== undefined,
    Done: hasLanded || task.status === "done" || task.prStatus?.lifecycle === "merged",
  };
  return [row(Object.entries(reached).map(([name, is]) => tag(`${is ? "✓" : "○"} ${name}`, is ? "done" : undefined))), results(attempt)];
}

/** @param {Task} task */
const outcome = ({ report, prStatus: pull }) => [
  report?.summary && h("p", {}, `Report${report.outcome ? ` (${report.outcome})` : ""}: ${report.summary}`),
  pull && row(outward(pull.url, `#${pull.number} ${pull.title}`), tag(words(pull.lifecycle)), tag(`checks ${pull.checkState}`, pull.checkState)),
];

/** @param {{history?: {messages: Message[]}, terminal?: {tail: string[]}, olderCursor?: string | null, error?: string}} output */
function conversation({ history, terminal, olderCursor, error }) {
  if (error) return faint(error);
  if (!history) return [faint("There is no transcript, so these are the terminal's last lines."), h("pre", {}, terminal?.tail.join("\n"))];
  const block = (/** @type {Message["blocks"][number]} */ { type, text, name, input, output }) =>
    type === "text"
      ? h("p", { class: "said" }, text)
      : h("details", {}, h("summary", { class: "faint" }, name ?? words(type)), h("pre", {}, text ?? output ?? JSON.stringify(input, null, 2)));
  const message = (/** @type {Message} */ { role, blocks }) => h("div", { class: "card" }, tag(role, role === "user" ? "info" : "done"), blocks.map(block));
  return [history.messages.toReversed().map(message), olderCursor && faint("Older messages are not shown.")];
}

/** Each tab, or each of its panes. @param {Card} card */
function terminals({ tabs }) {
  /** @param {SplitNode} node @returns {SplitNode[]} */
  const leaves = (node) => node.children?.flatMap(leaves) ?? [node];
  return tabs.flatMap(({ id, label, startedAt, split }) =>
    (split ? leaves(split.root) : [{ id: "leaf-1" }]).map((leaf) =>
      leaf.id === "leaf-1" ? { id, label, startedAt } : { id: `${id}::${leaf.id}`, label: leaf.title ?? "pane", startedAt: 0 },
    ),
  );
}

/** @param {string} taskId @returns {View} */
export function taskPage(taskId) {
  const [head, progress, gates, tabs, tools] = [h("div"), h("div"), questions(), row(), h("div")];
  const [screen, talk] = [h("div", { class: "screen", tabindex: "0" }), h("div", { class: "conversation stack", tabindex: "0" })];
  const side = panel(taskId, turnPanel);
  const own = h("div", {}, section("Terminal", tabs, screen, fleet.mayWrite && composer(taskId)), section("Conversation, newest first", talk));
  const warnings = h("div", { class: "stack" });
  const body = h("div", {}, progress, gates.element, warnings, tools, h("div", { class: "columns" }, own, side.element));
  let [chosen, attached, told, isPanelWanted, attachment] = ["", "", "", false, new AbortController()];
  /** @type {Changes | undefined} */
  let changes;

  // No event tells of a commit, or of words, in the middle of a turn.
  const reading = poll(async () => {
    const card = fleet.cards.get(taskId);
    if (!card || isWaiting(card.task)) return;
    const failure = (/** @type {unknown} */ error) => ({ repos: [], error: reason(error) });
    const [output, files] = await Promise.all([
      invoke("read-output", { "task-id": taskId, limit: 50 }).catch(failure),
      changesOf(taskId).then((repos) => ({ repos }), failure),
    ]);
    if (reading.isStopped()) return;
    show(talk, [output.history?.messages, output.terminal?.tail, output.error], () => conversation(output));
    changes = { ...files, activity: activity(card) };
    update();
    await refresh(side.element);
  });

  /** @param {PanelState} [state] */
  function turnPanel(state) {
    if (state) fleet.panels.set(taskId, state);
    else fleet.panels.delete(taskId);
    isPanelWanted = true;
    update();
  }

  function showDiff() {
    if (reading.isStopped()) return;
    turnPanel({ view: "diff" });
    side.element.scrollIntoView({ block: "nearest" });
  }

  function update() {
    const card = fleet.cards.get(taskId);
    body.hidden = !card || isWaiting(card.task);
    show(head, card ?? null, () => (card ? [h("h1", {}, card.task.title), place(card.task.repo, card.task), facts(card), outcome(card.task), isWaiting(card.task) && faint(NOT_STARTED)] : h("h1", {}, "There is no such task.")));
    if (!card || isWaiting(card.task)) return void tell("ui.viewing", {});
    const version = [card.task, activity(card)];
    reading.againFor(version);
    // The repositories have the commits of both sides, and so tell when a verdict may have gone stale.
    show(progress, [version, card.verifiedAt, changes?.repos], () => stages(card));
    show(warnings, changes?.repos ?? null, () => changes?.repos.map(cautions));
    gates.update(card.gates);
    const mayLand = fleet.mayWrite && card.task.kind === "task" && !card.task.landed && changes !== undefined;
    show(tools, [card.task, mayLand], () => mayLand && landing(card.task, () => fleet.seen.get(taskId) ?? changes?.repos ?? [], showDiff));

    const all = terminals(card);
    const shown = all.find(({ id }) => id === chosen) ?? all[0];
    const choose = (/** @type {string} */ id) => (chosen = id) && update();
    show(tabs, [all, shown?.id], () => all.length > 1 && all.map(({ id, label }) => button(label, () => choose(id), id === shown.id)));
    const session = JSON.stringify([shown, card.task.machine, card.task.stale]);
    if (attached !== session) {
      attachment.abort();
      [attached, attachment] = [session, new AbortController()];
      if (shown) attach(screen, taskId, shown.id, attachment.signal);
      else screen.replaceChildren("It has no terminal.");
    }

    const state = wide.matches || isPanelWanted ? fleet.panels.get(taskId) : undefined;
    side.update(state, changes);
    const viewing = { taskId, tabId: shown?.id.split("::")[0], panel: wide.matches, panelOpen: state !== undefined, narrow: !wide.matches };
    if (told !== JSON.stringify(viewing)) tell("ui.viewing", viewing);
    told = JSON.stringify(viewing);
  }

  wide.addEventListener("change", update);
  const dispose = () => {
    reading.stop();
    attachment.abort();
    wide.removeEventListener("change", update);
  };
  return { element: h("div", {}, head, body), update, dispose };
}
