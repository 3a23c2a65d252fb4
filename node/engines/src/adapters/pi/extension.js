/** @import { Message, Pi } from "./api.d.ts" */

/** @param {Pi} pi */
export default function (pi) {
  let inTurn = false;
  /** @type {Message | undefined} */
  let lastReply;

  pi.on("session_start", (_, { sessionManager }) => {
    tell("conversation", { id: sessionManager.getSessionId(), transcript: sessionManager.getSessionFile() });
    tell("ready");
  });

  // Here, because `--append-system-prompt` would make pi pass over the user's APPEND_SYSTEM.md.
  if (settings.instructions) {
    pi.on("before_agent_start", ({ systemPrompt }) => ({ systemPrompt: `${systemPrompt}\n\n${settings.instructions}` }));
  }

  pi.on("message_start", ({ message }) => {
    if (message.role === "user") tell("prompt");
    else if (message.role === "assistant" && !inTurn) tell("working");
    else return;
    inTurn = true;
  });

  pi.on("ui_prompt_start", ({ title }) => void (inTurn && tell("asking", { note: title })));
  pi.on("ui_prompt_end", () => void (inTurn && tell("answered")));

  // This also comes before each retry, so the turn is over only once the agent has settled.
  pi.on("agent_end", ({ messages }) => {
    lastReply = messages.findLast((message) => message.role === "assistant");
  });

  pi.on("agent_settled", ({ aborted }) => {
    if (!inTurn) return;
    if (aborted || lastReply?.stopReason === "aborted") tell("interrupted");
    else if (lastReply?.stopReason === "error") tell("failed", { note: lastReply.errorMessage ?? "" });
    else tell("complete");
    [inTurn, lastReply] = [false, undefined];
  });
}
