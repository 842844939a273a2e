import type { Content } from "../lib/dom.js";

export function checkbox(label: string, attributes: Record<string, unknown>): HTMLLabelElement;
export function deleteButton(
  section: string,
  id: string,
  noun: string,
  consequence: string,
): HTMLButtonElement;
export function dropZone(title: string, hint: string, onFile: (file: File) => void): HTMLElement;
export function field(label: string, control: HTMLElement, hint?: Content): HTMLElement;
export function select(
  name: string,
  options: readonly (readonly [value: string, label: string])[],
  selectedValue?: string | null,
): HTMLSelectElement;
