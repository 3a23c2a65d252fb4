// Reads something again and again while its page is in view.

const PAUSE_MS = 2000;

/** Runs `read` after each pause, and never twice at once. @param {() => Promise<void>} read */
export function poll(read) {
  let [isStopped, isReading, isDue, lastKey, timer] = [false, false, false, "", 0];

  async function run() {
    clearTimeout(timer);
    isDue = isReading;
    if (isReading || isStopped) return;
    isReading = true;
    try {
      await read();
    } finally {
      isReading = false;
      timer = setTimeout(runIfSeen, isDue ? 0 : PAUSE_MS);
    }
  }

  function runIfSeen() {
    if (document.hidden && !isDue && !isStopped) timer = setTimeout(runIfSeen, PAUSE_MS);
    else run();
  }

  return {
    /** Reads at once, unless it last did so for the same `key`. @param {unknown} key */
    againFor(key) {
      if (lastKey === JSON.stringify(key)) return;
      lastKey = JSON.stringify(key);
      run();
    },
    stop: () => (isStopped = true),
    isStopped: () => isStopped,
  };
}
