export function datasetName(dataset: { name: string | null }): string;
export function metric(name: string): {
  title: string;
  meaning: string | undefined;
  format(value: number | null | undefined): string;
};
export function targetOf(spec: { target?: unknown }): string;
