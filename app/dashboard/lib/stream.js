// Follows the events of a job or a comparison to their end, across restarts of the server.

import { withQuery } from "./address.js";
import { post, send } from "./api.js";
import { reloadView } from "./resources.js";
import { createStreamLimiter } from "./stream-limiter.js";

const RETRY_MS = 1500;

/** `handlers` has a function for each event, and `connected`, which is told true or false. */
export function follow(path, { connected, ...handlers }, signal, lastId = "") {
  if (signal.aborted) return;
  let source;
  const limitStream = createStreamLimiter(() => connect().catch(retry), signal);
  signal.addEventListener("abort", () => source?.close());

  async function connect() {
    // An EventSource cannot send the key. A token can expire, so each try gets a new one.
    const { token } = await send(post(`${path}/events/token`), signal);
    if (signal.aborted) return;
    source = new EventSource(withQuery(`${path}/events`, { token, last_event_id: lastId }));
    limitStream(source);
    source.onopen = () => connected(true);
    source.onerror = retry;
    for (const [name, handle] of Object.entries(handlers)) {
      source.addEventListener(name, (event) => {
        lastId = event.lastEventId || lastId;
        if (name === "end") source.close();
        handle(JSON.parse(event.data));
      });
    }
  }

  function retry(error) {
    source?.close();
    if (signal.aborted) return;
    if (error.status === 404) return reloadView();
    connected(false);
    setTimeout(() => connect().catch(retry), RETRY_MS);
  }

  connect().catch(retry);
}

/** Adds a `curve` event's points to the columns so far. */
export function extend(curve, points) {
  for (const [name, column] of Object.entries(curve)) {
    for (const value of points[name]) column.push(value);
  }
}

export function isLive({ status }) {
  return status === "queued" || status === "running";
}
