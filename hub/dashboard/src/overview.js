// The fleet at a glance.

import { timeline, tokens, track } from "./charts.js";
import { button, faint, fill, h, row, section, show, tag } from "./dom.js";
import { facts, fleet, listed, place, taskLink, words } from "./fleet.js";

const FIRST_CARDS = 24;

/** @param {Machine} machine */
function machineCard({ alias, state, load, cores, liveEngines, drained, error }) {
  const tone = (load ?? 0) >= 1 ? "warning" : "info";
  return h(
    "div",
    { class: "card" },
    row(h("strong", {}, alias), tag(state, state), drained && tag("drained", "warning")),
    load != null && track(`load ${load} a core`, [{ from: 0, to: Math.min(load, 1), tone }]),
    faint(load == null ? (error ?? "Its load is not known.") : `load ${load.toFixed(1)} a core · ${cores} cores · ${liveEngines} running`),
  );
}

/** @param {Card} card */
const taskCard = (card) =>
  h("div", { class: "card task", "data-tone": card.group }, taskLink(card), place(card.task.repo.split("/").pop(), card.task), facts(card));

/** @returns {View} */
export function overview() {
  const [machines, groups, today, used] = [h("div", { class: "grid" }), h("div"), h("div", { class: "card" }), h("div", { class: "card" })];
  /** @type {Set<string>} */
  const unfolded = new Set();

  /** @param {[string, Card[]]} group */
  function group([name, cards]) {
    const shown = unfolded.has(name) ? cards : cards.slice(0, FIRST_CARDS);
    const unfold = () => unfolded.add(name) && update();
    const more = shown.length < cards.length && row(button(`Show all ${cards.length}`, unfold));
    return section(`${words(name)} (${cards.length})`, h("div", { class: "grid" }, shown.map(taskCard)), more);
  }

  function update() {
    const byGroup = Map.groupBy(listed().sort((one, other) => one.rank - other.rank), (card) => card.group);
    fill(machines, fleet.machines.map(machineCard));
    fill(groups, byGroup.size > 0 ? [...byGroup].map(group) : section("Tasks", faint("There are none. Add one with rove api add.")));
    fill(today, timeline());
    show(used, [fleet.turnsEnded, fleet.machines.map(({ alias, state }) => [alias, state])], tokens);
  }

  const side = h("div", {}, section("Machines", machines), section("Today", today), section("Tokens and cost by model, in 7 days", used));
  return { element: h("div", { class: "overview" }, groups, side), update };
}
