import { spawnSync } from "node:child_process";

/**
 * Waits for each call, so that events arrive in the order they happened.
 * @param {Told} told
 */
function tell(...[event, fields]) {
  spawnSync(settings.rove, ["hook"], { input: JSON.stringify({ event, ...fields }), timeout: 5000 });
}
