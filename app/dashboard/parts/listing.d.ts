import type { Content } from "../lib/dom.js";
import type { TableColumn } from "./layout.js";

/** What the router passes to a view. `signal` aborts when the user navigates away. */
export interface ViewContext {
  id: string | undefined;
  query: URLSearchParams;
  signal: AbortSignal;
}

export function listing<Item>(
  context: ViewContext,
  options: {
    section: string;
    title: string;
    about: string;
    columns: TableColumn<Item>[];
    empty: [title: string, text: string, link: [label: string, href: string]];
    tools?: Content;
  },
): Promise<Content>;
