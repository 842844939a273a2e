// Calls to the public API. One description of a request serves both `send` and `curl`:
// { method, path, and at most one of json, file or text, and accept }.

import { askForKey, storedKey } from "./key.js";

export const get = (path) => ({ method: "GET", path });
export const post = (path, body) => ({ method: "POST", path, ...body });

export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** The reply's JSON, or with `accept` its bytes. Throws a Problem whose message is for people. */
export async function send(request, signal) {
  const key = storedKey();
  const response = await fetch(request.path, {
    method: request.method,
    headers: { ...headersOf(request), ...(key && { Authorization: `Bearer ${key}` }) },
    body: bodyOf(request),
    signal,
  }).catch(() => {
    throw new Problem(0, "Talweg does not answer. Check that it is running, and try again.");
  });
  if (response.status === 401) {
    if (key === storedKey()) await askForKey();
    return send(request, signal);
  }
  if (!response.ok) {
    const problem = await response.json().catch(() => ({}));
    throw new Problem(response.status, problem.detail ?? `The server says ${response.status}.`);
  }
  if (response.status === 204) return null;
  return request.accept ? response.blob() : response.json();
}

/** The same request as a line for a POSIX shell. It names the key's variable, never the key. */
export function curl(request) {
  const { method, path, json, file, text } = request;
  const hasBody = json || file || text;
  return [
    "curl",
    path.endsWith("/events") && "-N",
    method !== (hasBody ? "POST" : "GET") && `-X ${method}`,
    quote(location.origin + path),
    storedKey() && '-H "Authorization: Bearer $TALWEG_API_KEY"',
    ...Object.entries(headersOf(request)).map((header) => `-H ${quote(header.join(": "))}`),
    json && `-d ${quote(JSON.stringify(json))}`,
    text && `--data-raw ${quote(text)}`,
    file && `-F ${quote(`file=@${formName(file.name)}`)}`,
  ]
    .filter(Boolean)
    .join(" ");
}

function headersOf({ json, text, accept }) {
  return {
    ...(json && { "Content-Type": "application/json" }),
    ...(text && { "Content-Type": "text/csv" }),
    ...(accept && { Accept: accept }),
  };
}

function bodyOf({ json, file, text }) {
  if (!file) return json ? JSON.stringify(json) : text;
  const form = new FormData();
  form.append("file", file);
  return form;
}

function quote(word) {
  return /^[\w@=:/.-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** In a form field curl reads `,` and `;` as its own syntax, unless the name is in quotes. */
function formName(name) {
  return /^\w[\w.-]*$/.test(name) ? name : `"./${name.replace(/["\\]/g, "\\$&")}"`;
}
