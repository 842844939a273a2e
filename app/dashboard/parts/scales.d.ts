export function axisTicks(min: number, max: number, tickCount: number): number[];
