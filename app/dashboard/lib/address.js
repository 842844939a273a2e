// A view's state lives in its address, so that a reload or a shared link shows the same thing.

export function go(path) {
  location.hash = `#/${path}`;
}

/** Writes a query into the address, with no new entry in the history. */
export function remember(query) {
  history.replaceState(null, "", withQuery(location.hash.split("?")[0], query));
}

/** Takes an object, a form's data or a query, and leaves out the empty values. */
export function withQuery(path, query = {}) {
  const entries = Symbol.iterator in query ? [...query] : Object.entries(query);
  const search = String(new URLSearchParams(entries.filter(([, value]) => value)));
  return search ? `${path}?${search}` : path;
}
