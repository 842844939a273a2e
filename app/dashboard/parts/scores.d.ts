export const BASELINE: string;
