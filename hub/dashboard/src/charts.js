// Today's timeline, and tokens and cost by model.

import { invoke } from "./bridge.js";
import { faint, h, row, tag } from "./dom.js";
import { fleet, listed, midnight, taskLink, words } from "./fleet.js";

const MAX_LANES = 30;
const MAX_TURNS = 5000;
const SHOWN_STATES = ["running", "permission_needed", "rate_limited", "error"];
const KINDS = /** @type {const} */ ([
  ["input", "inputTokens"],
  ["output", "outputTokens"],
  ["cache read", "cacheReadTokens"],
  ["cache written", "cacheCreationTokens"],
]);

/** @param {string} label @param {{from: number, to: number, tone?: string, title?: string}[]} parts Shares of the whole. */
export function track(label, parts) {
  const bars = parts.map(({ from, to, tone, title }) => {
    const bar = h("span", { "data-tone": tone, title });
    Object.assign(bar.style, { left: `min(${from * 100}%, 100% - 2px)`, width: `${(to - from) * 100}%` });
    return bar;
  });
  return h("div", { class: "track", role: "img", "aria-label": label }, bars);
}

/** @param {number} at */
const clock = (at) => new Date(at).toLocaleTimeString([], { hour: "2-digit", minute: "2-digit" });

export function timeline() {
  const [since, now] = [midnight(), Date.now()];
  const today = (/** @type {Card} */ card) => (fleet.history.get(card.taskId) ?? []).filter(({ at }) => at >= since);
  const lanes = listed().map((card) => ({ card, steps: today(card) })).filter(({ steps }) => steps.length > 0);
  if (lanes.length === 0) return faint("No engine has done anything today.");
  const start = Math.min(...lanes.map(({ steps }) => steps[0].at));
  const share = (/** @type {number} */ at) => (at - start) / Math.max(now - start, 1);
  const rows = lanes.slice(0, MAX_LANES).map(({ card, steps }) => {
    const spells = steps.map(({ at, state }, index) => {
      const end = steps[index + 1]?.at ?? (card.task.stale ? at : now);
      return { from: share(at), to: share(end), tone: state, title: `${words(state)}, from ${clock(at)}` };
    });
    const shown = spells.filter(({ tone }) => SHOWN_STATES.includes(tone));
    return [taskLink(card), track(shown.map(({ title }) => title).join("; ") || "at rest", shown)];
  });
  return [
    h("div", { class: "chart" }, rows, h("span"), h("div", { class: "ends" }, h("span", {}, clock(start)), h("span", {}, clock(now)))),
    row(SHOWN_STATES.map((state) => tag(words(state), state))),
    lanes.length > MAX_LANES && faint(`These are the newest ${MAX_LANES} of ${lanes.length} tasks.`),
  ];
}

/** @param {Turn[]} turns */
function cost(turns) {
  const known = turns.flatMap((turn) => turn.costUsd ?? []);
  if (known.length === 0) return "no price";
  const sum = known.reduce((all, one) => all + one);
  return `${known.length < turns.length ? "over " : ""}$${sum.toFixed(sum < 1 ? 4 : 2)}`;
}

export async function tokens() {
  const ask = (/** @type {Machine} */ { alias, state }) =>
    state === "online" ? invoke("agent-turns", { machine: alias, "since-days": 7, limit: MAX_TURNS }).catch(() => null) : null;
  const machines = fleet.machines;
  /** @type {({turns: Turn[], truncated: boolean} | null)[]} */
  const answers = await Promise.all(machines.map(ask));
  const counted = answers.flatMap((answer) => answer?.turns ?? []).filter((turn) => turn.usage);
  const models = [...Map.groupBy(counted, (turn) => turn.model ?? turn.vendor)].map(([model, turns]) => {
    const counts = KINDS.map(([, key]) => turns.reduce((sum, turn) => sum + (turn.usage?.[key] ?? 0), 0));
    return { model, counts, price: cost(turns), total: counts.reduce((sum, count) => sum + count) };
  });
  models.sort((one, other) => other.total - one.total);
  const rows = models.map(({ model, counts, price, total }) => {
    let reached = 0;
    const parts = KINDS.flatMap(([tone], index) => {
      const [from, to] = [reached, (reached += counts[index])].map((count) => count / Math.max(models[0].total, 1));
      return counts[index] > 0 ? { from, to, tone, title: `${counts[index].toLocaleString()} ${tone}` } : [];
    });
    const figures = `${total.toLocaleString([], { notation: "compact" })} · ${price}`;
    const label = h("div", { class: "ends" }, h("span", {}, model), h("span", {}, figures));
    return [label, track(parts.map(({ title }) => title).join(", "), parts)];
  });
  const gaps = machines.filter((_, index) => answers[index]?.truncated !== false).map(({ alias }) => alias);
  return [
    rows.length > 0 ? [h("div", { class: "bars" }, rows), row(KINDS.map(([kind]) => tag(kind, kind)))] : faint("No turn has reported tokens."),
    gaps.length > 0 && faint(`Not all is counted from ${gaps.join(", ")}.`),
  ];
}
