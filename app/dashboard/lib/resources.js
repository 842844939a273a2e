// Handles resources that have been deleted.

import { get, Problem, send } from "./api.js";

/**
 * Returns the resource at `path`, or null if the response is 404.
 * @param {string} path
 * @param {AbortSignal} signal
 * @returns {Promise<object | null>}
 */
export async function fetchIfExists(path, signal) {
  try {
    return await send(get(path), signal);
  } catch (error) {
    if (error instanceof Problem && error.status === 404) return null;
    throw error;
  }
}

/** Renders the current URL again, which shows "Not found" if its resource has been deleted. */
export function reloadView() {
  dispatchEvent(new HashChangeEvent("hashchange"));
}
