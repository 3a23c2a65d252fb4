/** @import { Client, Hooks, Mishap, Part, Status } from "./api.d.ts" */

import { appendFileSync, mkdirSync } from "node:fs";
import { join } from "node:path";

/** @type {(opencode: { client: Client }) => Promise<Hooks>} */
export const Rove = async ({ client }) => {
  /** @type {string | undefined} */
  let session;
  let inTurn = false;
  /** @type {Mishap | undefined} How the turn is ending, if not well. */
  let mishap;
  // An interrupt between two requests raises no error, so a turn is complete only if the model has had its last word.
  let hasAnswered = false;
  /** @type {Set<string>} */
  const prompts = new Set();
  /** @type {Set<string>} */
  const recorded = new Set();
  /** @type {Set<string>} */
  const questions = new Set();
  /** @type {Set<string>} The other sessions that are at work. A subagent can outlast the turn that began it. */
  const subagents = new Set();

  const jobs = () => [...subagents].map(() => "subagent");

  const transcript = () => join(settings.transcripts, `${session}.jsonl`);

  /**
   * OpenCode's own history is a database. This copy is in the form of pi's, which Rove can page through.
   * @param {string} id
   * @param {object} message
   */
  function record(id, message) {
    if (recorded.has(id)) return;
    recorded.add(id);
    try {
      mkdirSync(settings.transcripts, { recursive: true, mode: 0o700 });
      appendFileSync(transcript(), `${JSON.stringify({ type: "message", time: Date.now(), message })}\n`);
    } catch {
      // A full disk must not stop the turn.
    }
  }

  /** @param {Part} part */
  function readPart(part) {
    if (part.type.startsWith("step-")) hasAnswered = part.type === "step-finish" && part.reason !== "tool-calls";
    /** @param {object} block */
    const reply = (block) => record(part.id, { role: "assistant", content: [block] });
    if (part.type === "text" && part.time?.end) reply({ type: "text", text: part.text });
    if (part.type === "reasoning" && part.time?.end) reply({ type: "thinking", thinking: part.text });
    if (part.type !== "tool" || part.state.status === "pending") return;
    const { id, tool, callID, state } = part;
    reply({ type: "toolCall", id: callID, name: tool, arguments: state.input });
    if (state.status === "running") return;
    const isError = state.status === "error" || Boolean(state.metadata?.exit);
    record(`${id} result`, { role: "toolResult", toolCallId: callID, content: state.output ?? state.error, isError });
  }

  function endTurn() {
    if (!inTurn) return;
    const goingOn = { jobs: jobs() };
    if (!mishap) tell(hasAnswered ? "complete" : "interrupted", goingOn);
    else if (mishap.name === "MessageAbortedError") tell("interrupted", goingOn);
    else tell("failed", { status: mishap.data?.statusCode, note: mishap.data?.message ?? mishap.name, ...goingOn });
    [inTurn, mishap, hasAnswered] = [false, undefined, false];
    questions.clear();
  }

  /** @param {Status} status */
  function readStatus({ type }) {
    if (type === "idle") return endTurn();
    // It goes on after some errors, such as a context that it then compacts.
    if (type === "busy") mishap = undefined;
    if (!inTurn) tell("working");
    inTurn = true;
  }

  /**
   * @param {string} id
   * @param {Status} status
   */
  function readSubagent(id, { type }) {
    const before = subagents.size;
    if (type === "idle") subagents.delete(id);
    else subagents.add(id);
    if (!inTurn && subagents.size !== before) tell("jobs", { jobs: jobs() });
  }

  return {
    "chat.message": async ({ sessionID }, { message, parts }) => {
      if (sessionID !== session) {
        const isSubagent = (await client.session.get({ path: { id: sessionID } })).data?.parentID;
        if (isSubagent) return;
        session = sessionID;
        subagents.delete(session);
        tell("conversation", { id: session, transcript: transcript() });
      }
      prompts.add(message.id);
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      if (typed.length === 0) return;
      record(message.id, { role: "user", content: typed });
      inTurn = true;
      tell("prompt");
    },

    event: async ({ event: { type, properties } }) => {
      // A subagent's questions wait for the same person.
      if (type === "permission.asked" || type === "question.asked") {
        questions.add(properties.id);
        const ask = () => questions.has(properties.id) && tell("asking", { note: properties.permission });
        setTimeout(ask, settings.selfAnswerMs);
      } else if (type === "permission.replied" || type === "question.replied" || type === "question.rejected") {
        questions.delete(properties.requestID);
        // Unless the model is asked again, a refusal has cut the turn short.
        if (properties.reply === "reject" || type === "question.rejected") mishap = { name: "MessageAbortedError" };
        if (questions.size === 0) tell("answered");
      } else if (session && (properties?.sessionID ?? properties?.part?.sessionID) === session) {
        if (type === "session.status") readStatus(properties.status);
        if (type === "session.error" && inTurn) mishap ??= properties.error;
        if (type === "message.part.updated" && !prompts.has(properties.part.messageID)) readPart(properties.part);
      } else if (type === "session.status") {
        readSubagent(properties.sessionID, properties.status);
      }
    },
  };
};
