// The frame that the lists of jobs, comparisons, datasets and models share.

import { withQuery } from "../lib/address.js";
import { get, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { isLive } from "../lib/stream.js";
import { curlLine, pageHead, table } from "./layout.js";
import { emptyState } from "./states.js";

const PAGE_SIZE = 25;
const REFRESH_MS = 2000;

/** `empty` is the title, the text and the link of the empty state. */
export async function listing({ query, signal }, { section, title, about, columns, empty, tools }) {
  const filters = { status: query.get("status") };
  const cursor = query.get("cursor");
  const request = get(withQuery(`/v1/${section}`, { ...filters, cursor, limit: PAGE_SIZE }));
  const body = h("div.stack");
  const pageLink = (words, cursor) =>
    h("a.button", { href: withQuery(`#/${section}`, { ...filters, cursor }) }, words);

  function draw(page) {
    const [heading, text, [words, href]] = empty;
    show(
      body,
      page.items.length
        ? h("section.card.list", table(title, columns, page.items))
        : emptyState(h("h2", heading), text, h("a.button.primary", { href }, words)),
      (cursor || page.next_cursor) &&
        h(
          "div.actions",
          cursor && pageLink("Newest"),
          page.next_cursor && pageLink("Older", page.next_cursor),
        ),
    );
    if (page.items.some(isLive)) refreshSoon();
  }

  function refreshSoon() {
    if (!signal.aborted)
      setTimeout(() => send(request, signal).then(draw, refreshSoon), REFRESH_MS);
  }

  draw(await send(request, signal));
  return [pageHead(title, [about], tools), body, curlLine("Get this list", request)];
}
