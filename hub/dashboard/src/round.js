// A round's attempts, side by side.

import { invoke } from "./bridge.js";
import { cautions, changesOf, diff } from "./diff.js";
import { button, faint, fill, h, row, show } from "./dom.js";
import { facts, fleet, listed, results, taskLink } from "./fleet.js";

/** @param {string} groupId @returns {View} */
export function round(groupId) {
  const columns = h("div", { class: "columns stack" });
  /** @type {Map<string, HTMLElement[]>} */
  const parts = new Map();
  let asked = 0;

  /** @param {Card} card */
  function column(card) {
    const [head, measures, changes] = parts.get(card.taskId) ?? [h("div"), h("div"), h("div")];
    parts.set(card.taskId, [head, measures, changes]);
    const { report } = card.task;
    fill(head, h("strong", {}, taskLink(card)), faint(card.task.branch), facts(card), report?.summary && h("p", {}, report.summary));
    const key = [asked, card.task, card.states, card.verifiedAt];
    show(measures, key, async () => results((await invoke("collect", { "task-ids": [card.taskId] })).tasks[0]));
    show(changes, key, async () => {
      const repos = await changesOf(card.taskId);
      return [repos.map(cautions), diff(card.taskId, repos)];
    });
    return () => h("article", { class: "card" }, head, measures, changes);
  }

  function update() {
    const attempts = listed().filter(({ task }) => task.groupId === groupId);
    attempts.sort((one, other) => one.task.title.localeCompare(other.task.title, [], { numeric: true }));
    const frames = attempts.map(column);
    const none = faint(fleet.machines.length > 0 ? "No task is in this round." : "");
    show(columns, attempts.map(({ taskId }) => taskId), () => (frames.length > 0 ? frames.map((frame) => frame()) : none));
  }

  const again = button("Read the files again", () => ++asked && update());
  return { element: h("div", {}, h("h1", {}, "Round"), row(again), columns), update };
}
