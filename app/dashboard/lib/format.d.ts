export const NOTHING: string;
export function count(value: number): string;
export function counted(amount: number, noun: string): string;
export function decimals(value: number): string;
export function literal(value: unknown): string;
export function number(value: number | null | undefined): string;
export function percent(fraction: number): string;
export function shortPercent(fraction: number): string;
