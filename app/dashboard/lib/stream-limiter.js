// A browser opens at most six HTTP/1.1 connections to a host, across all its tabs. Therefore only
// the most recently activated tab keeps its event stream open. Other visible tabs poll: they read
// the pending events and disconnect. Hidden tabs stay disconnected.

const CHANNEL_NAME = "talweg.stream";
// The server sends `progress` after a job's pending points. The delay admits other jobs' events.
const CLOSE_DELAY_MS = 100;
const POLL_TIMEOUT_MS = 1000;
const POLL_INTERVAL_MS = 1000;

/**
 * @param {() => void} reconnect Called POLL_INTERVAL_MS after the limiter has closed a stream, or
 *   later if the tab is hidden.
 * @param {AbortSignal} signal
 * @returns {(source: EventSource) => void} The function to call with each new stream.
 */
export function createStreamLimiter(reconnect, signal) {
  // Unlike Web Locks, BroadcastChannel is available over plain HTTP.
  const channel = new BroadcastChannel(CHANNEL_NAME);
  /** @type {EventSource | undefined} */
  let currentSource;
  let isActiveTab = false;

  function activateTab() {
    isActiveTab = !document.hidden;
    if (isActiveTab) channel.postMessage("activated");
    else if (currentSource) closeUnlessActive(currentSource);
  }

  /** @param {EventSource} source */
  function closeUnlessActive(source) {
    if (isActiveTab || source.readyState === EventSource.CLOSED) return;
    source.close();
    setTimeout(reconnectWhenVisible, POLL_INTERVAL_MS);
  }

  function reconnectWhenVisible() {
    if (signal.aborted) return;
    if (!document.hidden) reconnect();
    else document.addEventListener("visibilitychange", reconnect, { once: true, signal });
  }

  channel.onmessage = () => {
    const wasActiveTab = isActiveTab;
    isActiveTab = false;
    if (wasActiveTab && currentSource) closeUnlessActive(currentSource);
  };
  addEventListener("focus", activateTab, { signal });
  document.addEventListener("visibilitychange", activateTab, { signal });
  signal.addEventListener("abort", () => channel.close());
  activateTab();

  return (source) => {
    currentSource = source;
    /** @param {number} delayMs */
    const scheduleClose = (delayMs) => setTimeout(closeUnlessActive, delayMs, source);
    source.addEventListener("open", () => scheduleClose(POLL_TIMEOUT_MS));
    source.addEventListener("progress", () => scheduleClose(CLOSE_DELAY_MS), { once: true });
  };
}
