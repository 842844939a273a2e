// The fields of the API's responses that the type-checked modules read. See /openapi.json.

export interface Warning {
  code: string;
  detail: string;
}

export interface Page<Item> {
  items: Item[];
  next_cursor: string | null;
}

export interface DatasetSummary {
  id: string;
  name: string | null;
  rows: number;
  created_at: string;
}

export interface LossEntry {
  name: string;
  summary: string;
  parameters: { name: string; default: unknown; description: string }[];
}

export interface Model {
  id: string;
  task: string;
  spec: { target?: unknown };
  created_at: string;
}

export interface Alias {
  name: string;
  model_id: string;
}

export interface Explanation {
  base_value: number;
  columns: { column: string; value: string | number | boolean | null; contribution: number }[];
  remainder: number;
  output?: unknown;
}

export interface Predictions {
  classes?: unknown[];
  explanations?: (Explanation | null)[];
  warnings: Warning[];
}

export interface ReferenceComparison {
  value: number;
  difference: number;
  confidence_interval: [number, number] | null;
  verdict: "better" | "worse" | "inconclusive";
  cluster_count?: number;
}

export interface Evaluation {
  loss: string;
  value: number;
  n: number;
  reference: ReferenceComparison;
  reference_model_id: string;
  excluded_rows: number;
  warnings: Warning[];
}

export interface Distribution {
  measure: string;
  output?: string;
  bins: { label: string; kind: string; reference: number; current: number }[];
}

export interface Drift {
  psi: number;
  drifted: boolean;
  distributions: Distribution[];
}

export interface ColumnDrift extends Drift {
  column: string;
  impact: number;
}

export interface DriftReport {
  rows: number;
  reference_rows: number;
  drifted: boolean;
  columns: ColumnDrift[];
  prediction: Drift & { reference: "held_out" | "training" };
  warnings: Warning[];
}

export type Frequency = "hour" | "day" | "week" | "month";

export interface Monitor {
  name: string;
  loss: string;
  metrics: string[];
  time_zone: string;
  retention_days: number | null;
  n: number;
  pending: number;
  unmatched_labels: number;
  last_time: string | null;
  segment_columns: string[];
  alerts: { frequency: Frequency };
  alerting: boolean;
  active_alert_count: number;
  active_alerts: Alert[];
  warnings: Warning[];
  feed: { alias: string } | null;
}

export interface IngestReport {
  stored: number;
  replaced: number;
  unmatched: number;
  skipped: number;
  warnings: Warning[];
}

/** A segment value, or an object of them if the rows are grouped by several columns. */
export type Group = string | null | Record<string, string | null>;

export interface HistoryPoint {
  time: string;
  group?: Group;
  n: number;
  pending: number;
  value: number | null;
  baseline: { value: number } | null;
  /** A metric such as a confusion matrix is an object. */
  metrics: Record<string, number | object | null>;
}

export interface Alert {
  time: string;
  group?: Group;
  value: number;
  reference_value: number;
  active: boolean;
  detail: string;
}

export interface History {
  loss: string;
  frequency: Frequency;
  time_zone: string;
  points: HistoryPoint[];
  alerts: Alert[];
  warnings: Warning[];
}
