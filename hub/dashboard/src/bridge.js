// The line to the hub.

const FIRST_PAUSE_MS = 250;
const LONGEST_PAUSE_MS = 5000;

/** @type {WebSocket | undefined} */
let socket;
let lastId = 0;
/** @type {Map<number, {resolve: (result: any) => void, reject: (error: Error) => void}>} */
const waiting = new Map();
const pushes = new EventTarget();

/** A call that has no answer, so a change may or may not have been made. */
export class Unanswered extends Error {}

/** Keeps the line up. `onDown` is told whether it had been up. @param {string} token @param {() => void} onUp @param {(wasUp: boolean) => void} onDown */
export function connect(token, onUp, onDown, pause = FIRST_PAUSE_MS) {
  const address = new URL("ws", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  let wasUp = false;
  socket = new WebSocket(address, ["rove.v1", `rove.bearer.${token}`]);
  socket.onopen = () => {
    wasUp = true;
    onUp();
  };
  socket.onmessage = ({ data }) => {
    const frame = JSON.parse(data);
    if (frame.event) pushes.dispatchEvent(new CustomEvent(frame.event, { detail: frame.data }));
    else if (frame.ok) waiting.get(frame.id)?.resolve(frame.result);
    else waiting.get(frame.id)?.reject(new (frame.error.outcome === "unknown" ? Unanswered : Error)(frame.error.message, { cause: frame.error.code }));
    waiting.delete(frame.id);
  };
  socket.onclose = () => {
    waiting.forEach(({ reject }) => reject(new Unanswered("The connection was lost before the answer came.")));
    waiting.clear();
    onDown(wasUp);
    const next = wasUp ? FIRST_PAUSE_MS : Math.min(pause * 2, LONGEST_PAUSE_MS);
    setTimeout(() => connect(token, onUp, onDown, next), next);
  };
}

export const isConnected = () => socket?.readyState === WebSocket.OPEN;

/** @param {string} op @param {object} args @returns {Promise<any>} */
export function call(op, args = {}) {
  return new Promise((resolve, reject) => {
    if (!socket || !isConnected()) throw new Error("The hub is not connected.");
    waiting.set(++lastId, { resolve, reject });
    socket.send(JSON.stringify({ id: lastId, op, args }));
  });
}

/** For an op whose failure shows in some other way. @param {string} op @param {object} args */
export const tell = (op, args) => void call(op, args).catch(() => {});

/** @param {string} verb @param {object} params */
export const invoke = (verb, params) => call("api.invoke", { verb, params });

/** @param {string} event @param {(data: any) => void} listener @param {AbortSignal} [signal] */
export function on(event, listener, signal) {
  pushes.addEventListener(event, (push) => listener(/** @type {CustomEvent} */ (push).detail), { signal });
}

/** @param {string} base64 */
export const decode = (base64) => Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));

/** @param {Uint8Array} bytes */
export const encode = (bytes) => btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join(""));
