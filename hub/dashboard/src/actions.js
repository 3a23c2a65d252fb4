// What `--allow-write` adds to a task's page.

import { invoke } from "./bridge.js";
import { change } from "./change.js";
import { button, faint, h, reason, row, toast } from "./dom.js";
import { fleet } from "./fleet.js";

/** What is being done, by the id of its task or its gate. It outlasts a page, as the change does. @type {Set<string>} */
const busy = new Set();

/** Runs one at a time for each `id`, and tells of a failure. @param {string} id @param {() => Promise<unknown>} work */
function guarded(id, work) {
  return async (/** @type {Event | undefined} */ event = undefined) => {
    event?.preventDefault();
    // By the second click of two, something else may be under the pointer.
    if (busy.has(id) || (event instanceof MouseEvent && event.detail > 1)) return;
    busy.add(id);
    await work().catch((error) => toast("That failed", "error", reason(error)));
    busy.delete(id);
  };
}

/** Has a field outlast its page. @param {HTMLInputElement | HTMLTextAreaElement} field @param {string} id */
function keep(field, id) {
  field.value = fleet.drafts.get(id) ?? "";
  field.dataset.draft = id;
  field.addEventListener("input", () => fleet.drafts.set(id, field.value));
}

/** Empties a draft that has been taken, also in a page that was made since. @param {string} id @param {string} taken */
function forget(id, taken) {
  if (fleet.drafts.get(id) !== taken) return;
  fleet.drafts.delete(id);
  const field = document.querySelector(`textarea[data-draft="${CSS.escape(id)}"]`);
  if (field instanceof HTMLTextAreaElement) field.value = "";
}

/** The text stays until it has been taken. @param {string} taskId */
export function composer(taskId) {
  const text = h("textarea", { rows: "2", required: "", "aria-label": "Prompt", placeholder: "A prompt" });
  keep(text, taskId);
  const submit = guarded(`send ${taskId}`, async () => {
    const prompt = text.value;
    const sent = await change("send", { "task-id": taskId, prompt });
    if (!sent.delivered && !sent.queued) throw new Error(sent.reason ?? "The prompt was not delivered.");
    toast(sent.delivered ? "Sent" : "The prompt is held", sent.delivered ? "done" : "warning", sent.reason);
    forget(taskId, prompt);
  });
  return h("form", { class: "row", submit }, text, h("button", {}, "Send"));
}

/** @param {Gate} gate */
function question({ id, question: asked, context, options, recommend }) {
  const own = h("input", { "aria-label": "Your own answer", placeholder: "Your own answer, or a note" });
  keep(own, id);
  const answer = (/** @type {string | undefined} */ option) =>
    guarded(id, async () => {
      const reply = await change("gate-answer", { gate: id, option, text: own.value });
      toast(reply.delivered ? "Answered" : "The answer is held until the agent can take it", reply.delivered ? "done" : "warning", reply.reason);
    });
  const label = (/** @type {Gate["options"][number]} */ it) => it.label + (it.key === recommend ? " (recommended)" : "");
  return h(
    "fieldset",
    { class: "card task", "data-tone": "waiting-on-you" },
    h("strong", {}, asked),
    context && faint(context),
    fleet.mayWrite
      ? h("form", { class: "row", submit: answer(undefined) }, options.map((it) => button(label(it), answer(it.key))), own, h("button", {}, "Answer"))
      : faint(options.map(label).join(" · ")),
  );
}

/** A task's questions. One that closes keeps its place, greyed out, so that no other slides under the pointer. */
export function questions() {
  const element = h("div", { class: "stack" });
  /** @type {Map<string, HTMLFieldSetElement>} */
  const cards = new Map();
  /** @param {Gate[]} open */
  function update(open) {
    for (const gate of open.filter(({ id }) => !cards.has(id))) cards.set(gate.id, element.appendChild(question(gate)));
    for (const [id, card] of cards) card.disabled = !open.some((gate) => gate.id === id);
  }
  return { element, update };
}

/** The flags that hold a land to these commits. @param {Commits[]} repos */
function expecting(repos) {
  const bases = repos.flatMap(({ name, baseTip }) => (baseTip ? [name ? `${name.replaceAll(",", "")}=${baseTip}` : baseTip] : []));
  return { "expect-tip": repos.flatMap(({ tip }) => tip ?? []), "expect-base": bases.length > 0 ? bases : undefined };
}

/** Lands the commits that were `shown`, and no others. @param {Task} task @param {() => RepoDiff[]} shown @param {() => void} showDiff */
export function landing({ id, title, todos }, shown, showDiff) {
  async function land() {
    const [params, seen] = [{ "task-id": id, here: true }, expecting(shown())];
    if (seen["expect-tip"].length === 0) throw new Error("The page has shown no commit of this task, so it lands none.", { cause: "HEAD_MOVED" });
    /** @type {Commits & {refusal?: string, summary: string[], repos?: Commits[]}} */
    const plan = await invoke("land", { ...params, ...seen, "dry-run": true });
    if (plan.refusal) throw new Error(plan.summary.join(" "), { cause: plan.refusal });
    const open = todos?.filter(({ done }) => !done).length;
    if (!confirm([`Land "${title}"?`, ...plan.summary, ...(open ? [`It has ${open} unchecked to-dos.`] : [])].join("\n"))) return;
    const landed = await change("land", { ...params, ...expecting(plan.repos ?? [plan]) });
    fleet.seen.delete(id);
    toast(`Landed on ${landed.landedOn}`, "done", [landed.worktree?.reason, ...(landed.warnings ?? [])].join(" ").trim());
  }
  /** @param {Error} error */
  function refused(error) {
    if (error.cause === "HEAD_MOVED") showDiff();
    throw error;
  }
  return row(button("Land", guarded(`land ${id}`, () => land().catch(refused))));
}
