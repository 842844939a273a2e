/** Like `asNumber`, but `1.000` and `1,000` are 1000. */
export function asInteger(text: string | null | undefined): number | string | undefined;
export function asList(text: string | null | undefined, separator?: string): string[];
/** Returns `text` itself if it is not a number, and undefined if it is blank. */
export function asNumber(text: string | null | undefined): number | string | undefined;
