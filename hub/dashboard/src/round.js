// A round's attempts, side by side.

import { invoke } from "./bridge.js";
import { cautions, changesOf, diff } from "./diff.js";
import { faint, h, reason, refresh, show } from "./dom.js";
import { NOT_STARTED, facts, fleet, isWaiting, listed, results, taskLink } from "./fleet.js";
import { poll } from "./poll.js";

/** One attempt's column. @param {string} taskId */
function column(taskId) {
  const [head, measures, changes] = [h("div"), h("div"), h("div")];

  // No event tells of a commit, or of a changed line, in the middle of a turn.
  const reading = poll(async () => {
    const known = fleet.cards.get(taskId);
    if (known && isWaiting(known.task)) return show(changes, null, () => faint(NOT_STARTED));
    /** @type {Changes} */
    const { repos, error } = await changesOf(taskId).then((repos) => ({ repos }), (cause) => ({ repos: [], error: reason(cause) }));
    const card = fleet.cards.get(taskId);
    if (!card || reading.isStopped()) return;
    await Promise.all([
      show(measures, [card.task, card.states, card.verifiedAt, repos], async () => results((await invoke("collect", { "task-ids": [taskId] })).tasks[0])),
      show(changes, [repos, error], () => (error ? faint(error) : [repos.map(cautions), diff(taskId, repos)])),
      refresh(changes),
    ]);
  });

  /** @param {Card} card */
  function update(card) {
    const { branch, report } = card.task;
    show(head, card, () => [h("strong", {}, taskLink(card)), faint(branch), facts(card), report?.summary && h("p", {}, report.summary)]);
    reading.againFor([card.task, card.states, card.verifiedAt]);
  }

  return { element: h("article", { class: "card" }, head, measures, changes), update, stop: reading.stop };
}

/** @param {string} groupId @returns {View} */
export function round(groupId) {
  const columns = h("div", { class: "columns stack" });
  /** @type {Map<string, ReturnType<typeof column>>} */
  let parts = new Map();

  function update() {
    const attempts = listed().filter(({ task }) => task.groupId === groupId);
    attempts.sort((one, other) => one.task.title.localeCompare(other.task.title, [], { numeric: true }));
    const before = parts;
    parts = new Map(attempts.map(({ taskId }) => [taskId, before.get(taskId) ?? column(taskId)]));
    before.forEach((part, id) => parts.has(id) || part.stop());
    attempts.forEach((card) => parts.get(card.taskId)?.update(card));
    const none = faint(fleet.machines.length > 0 ? "No task is in this round." : "");
    show(columns, [...parts.keys()], () => (parts.size > 0 ? [...parts.values()].map(({ element }) => element) : none));
  }

  return { element: h("div", {}, h("h1", {}, "Round"), columns), update, dispose: () => parts.forEach((part) => part.stop()) };
}
