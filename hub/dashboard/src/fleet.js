// What the hub has said of the fleet, and the pieces that every page shows of a task.

import { faint, h, row, tag } from "./dom.js";

export const fleet = {
  /** @type {Map<string, Card>} */
  cards: new Map(),
  /** @type {Machine[]} */
  machines: [],
  /** Each task's changes of state since midnight, oldest first. @type {Map<string, Transition[]>} */
  history: new Map(),
  /** The panel that each task last had. @type {Map<string, PanelState>} */
  panels: new Map(),
  /** What has been typed and not sent, by the id of its task or its gate. @type {Map<string, string>} */
  drafts: new Map(),
  /** The diff that was last drawn of each task. @type {Map<string, RepoDiff[]>} */
  seen: new Map(),
  /** Counts the turns that have ended, so that what depends on them is read again. */
  turnsEnded: 0,
  mayWrite: false,
};

export const midnight = () => new Date().setHours(0, 0, 0, 0);

/** @param {FleetChanges} changes */
export function apply({ complete, cards, removed, machines, transitions }) {
  if (complete) fleet.cards.clear();
  cards.forEach((card) => fleet.cards.set(card.taskId, card));
  for (const id of removed) {
    fleet.cards.delete(id);
    fleet.history.delete(id);
    fleet.seen.delete(id);
  }
  fleet.machines = machines?.machines ?? fleet.machines;
  for (const transition of transitions) {
    const known = fleet.history.get(transition.taskId) ?? [];
    if (known.some(({ at, state }) => at === transition.at && state === transition.state)) continue;
    fleet.history.set(transition.taskId, [...known, transition].sort((one, other) => one.at - other.at));
    if (transition.state === "turn_complete") fleet.turnsEnded += 1;
  }
}

/** Newest first. A project's own checkout counts only while it has a terminal. */
export const listed = () =>
  [...fleet.cards.values()]
    .filter(({ task, tabs }) => !task.archived && (task.kind !== "main" || tabs.length > 0))
    .sort((one, other) => other.taskId.localeCompare(one.taskId));

/** @param {Card} card @returns {Transition | undefined} */
export const activity = (card) => card.states.toSorted((one, other) => other.at - one.at)[0];

/** @param {string} name */
export const words = (name) => name.replace(/[-_]/g, " ");

/** @param {Card} card */
export const taskLink = ({ task }) => h("a", { href: `#/task/${encodeURIComponent(task.id)}` }, task.title);

/** Whether it is queued, and so has no branch, engine or files yet. @param {Task} task */
export const isWaiting = ({ job }) => ["waiting", "blocked", "starting"].includes(job?.phase ?? "");

export const NOT_STARTED = "It is queued, and has no terminal and no files yet.";

/** @param {string | undefined} repo @param {Task} task */
export const place = (repo, { branch }) => faint([repo, branch].filter(Boolean).join(" · "));

/** @param {string} word */
const quoted = (word) => (/^[\w./,:=-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);

/** What its job waits for, and the command that goes on if that is a person. @param {Task} task */
function standing({ job }) {
  if (!job?.reason) return undefined;
  const next = job.nextCommandArgs && [". Go on with ", h("code", {}, ["rove", ...job.nextCommandArgs.map(quoted)].join(" "))];
  return h("p", { class: "reason" }, tag(job.phase, next ? "warning" : "info"), " ", job.reason, next);
}

/** Its rows of the Inbox, but for good news, a question and what its state or its job says already. @param {Card} card */
const troubles = (card) =>
  card.inbox.filter(({ state, note, gateId }) => !gateId && !["turn_complete", "job_stuck"].includes(state) && (note || state !== activity(card)?.state));

/** @param {Card["inbox"][number]} item */
const trouble = ({ state, note }) => h("p", { class: "reason" }, tag(words(state), "warning"), " ", note);

/** @param {Card} card */
export function facts(card) {
  const [{ task }, now, reasons] = [card, activity(card), troubles(card)];
  // Green would read as good news.
  const isOutdone = now?.state === "turn_complete" && reasons.length > 0;
  // Rove ends an engine at its time limit, and then the job's reason says more than a red tag.
  const tone = isOutdone || task.job?.phase === "stuck" ? undefined : now?.state;
  const tags = row(
    task.landed && tag(`landed on ${task.landed.on}`, "done"),
    task.stale ? tag("machine unreachable", "offline") : now && !(task.landed && now.state === "dead") && tag(words(now.state), tone),
    card.gates.length > 0 && tag("has a question", "warning"),
    tag(task.machine ?? "local"),
    task.command && card.tabs[0]?.label !== "shell" && tag([task.command.split(" ")[0].split("/").pop(), task.model].filter(Boolean).join(" ")),
    task.prStatus && tag(`#${task.prStatus.number} ${task.prStatus.checkState}`, task.prStatus.checkState),
    card.tokens.map(({ text, tone }) => tag(text, tone)),
    task.groupId && h("a", { href: `#/round/${encodeURIComponent(task.groupId)}` }, "round"),
  );
  return [tags, standing(task), reasons.map(trouble)];
}

/** Adds up a count over a task's repositories, if it is known for each. @param {Attempt} attempt @param {(repo: Measures) => number | null | undefined} count */
export function total(attempt, count) {
  const counts = (attempt.repos?.length ? attempt.repos : [attempt]).map(count);
  return counts.every((it) => typeof it === "number") ? counts.reduce((sum, it) => sum + it, 0) : undefined;
}

/** @param {Attempt | undefined} attempt */
export function results(attempt) {
  if (!attempt) return row(tag("could not be measured"));
  const { landed, verdict } = attempt;
  const ahead = total(attempt, ({ base }) => base.ahead);
  const [insertions, deletions] = [total(attempt, ({ base }) => base.diff?.insertions), total(attempt, ({ base }) => base.diff?.deletions)];
  const loose = total(attempt, ({ changes }) => (changes ? changes.added + changes.deleted : 0)) ?? 0;
  const outcome = (verdict?.passed ? "passed" : "failed") + (verdict?.dirty ? " with uncommitted files" : "");
  return row(
    // The counts are of what has yet to land.
    landed && tag(`landed as ${landed.commit.slice(0, 8)}`, "done"),
    !landed && ahead !== undefined && tag(ahead === 1 ? "1 commit" : `${ahead} commits`),
    !landed && insertions !== undefined && tag(`+${insertions} −${deletions}`),
    loose > 0 && tag(`${loose} uncommitted`, "warning"),
    !verdict && tag("not verified"),
    verdict && (verdict.stale === false ? tag(outcome, verdict.passed ? "passing" : "failing") : tag(`${outcome} earlier`, "warning")),
  );
}
