// Makes a change once, and learns its outcome however often the line drops meanwhile.

import { Unanswered, invoke, isConnected } from "./bridge.js";
import { toast } from "./dom.js";

const SLOW_MS = 3000;
const RETRY_MS = 500;

/** Repeats the call under one key until it has an answer. @param {string} verb @param {object} params */
export async function change(verb, params) {
  const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
  /** @type {HTMLElement | undefined} */
  let notice;
  const tellOfDoubt = () => (notice ??= toast("Not confirmed yet", "pending", "It may still arrive. The outcome will show here."));
  const slow = setTimeout(tellOfDoubt, SLOW_MS);
  try {
    for (;;) {
      try {
        return await invoke(verb, { ...params, "idempotency-key": key });
      } catch (error) {
        if (!(error instanceof Unanswered)) throw error;
      }
      tellOfDoubt();
      do await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
      while (!isConnected());
    }
  } finally {
    clearTimeout(slow);
    notice?.remove();
  }
}
