type Query = Record<string, string | null | undefined> | URLSearchParams | FormData;

export function go(path: string): void;
export function remember(query: Query): void;
export function withQuery(path: string, query?: Query): string;
