import type { Content } from "../lib/dom.js";

export type Tone = "good" | "bad" | "warning" | "neutral";

export interface Outlet extends HTMLDivElement {
  /** Shows the result or error of `render`, unless `load` has been called again since. */
  load(loadingText: string | null, render: () => Promise<Content>): Promise<void>;
}

export function emptyState(heading: HTMLElement, text: string, action?: Content): HTMLElement;
export function errorState(error: Error, retry: () => void): HTMLElement;
export function notice(tone: Tone, ...content: Content[]): HTMLElement;
export function outlet(): Outlet;
export function warnings(items: { detail: string }[]): HTMLElement | null;
