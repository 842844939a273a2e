import type { ApiRequest } from "../lib/api.js";
import type { Content } from "../lib/dom.js";

export type TableColumn<Row> =
  [heading: string, renderCell: (row: Row, index: number) => Content, className?: string] | false;

export function card(title: Content, subtitle: Content, ...content: Content[]): HTMLElement;
export function curlLine(caption: string, request: ApiRequest): HTMLElement;
export function definitions(pairs: [term: string, value: Content][]): HTMLElement;
export function folded(title: Content, ...content: Content[]): HTMLDetailsElement;
export function pageHead(title: string, facts: Content[], ...actions: Content[]): HTMLElement;
export function table<Row>(label: string, columns: TableColumn<Row>[], rows: Row[]): HTMLElement;
export function twoLines(first: Content, second: Content): Content;
export function when(timestamp: string): HTMLTimeElement;
