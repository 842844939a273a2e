// Numbers, times and values as people read them.

const formatter = (options) => new Intl.NumberFormat("en", options).format;
const significant = formatter({
  maximumSignificantDigits: 4,
  maximumFractionDigits: 2,
  roundingPriority: "morePrecision",
});
const scientific = formatter({ notation: "scientific", maximumSignificantDigits: 3 });
const relative = new Intl.RelativeTimeFormat("en");

export const NOTHING = "–";
export const count = formatter({ maximumFractionDigits: 0 });
export const decimals = formatter({ minimumFractionDigits: 3, signDisplay: "negative" });
export const percent = formatter({ style: "percent", minimumFractionDigits: 1 });
export const shortPercent = formatter({ style: "percent", maximumSignificantDigits: 3 });

export function number(value) {
  if (value === null || value === undefined) return NOTHING;
  const size = Math.abs(value);
  if (size >= 1e10 || (size > 0 && size < 1e-4)) return scientific(value).toLowerCase();
  return size >= 1e6 ? count(value) : significant(value);
}

export function counted(amount, noun) {
  return `${count(amount)} ${noun}${amount === 1 ? "" : "s"}`;
}

/** A label or a cell from a user's file, exactly as it is. */
export function literal(value) {
  return value === null || value === undefined ? NOTHING : [value].flat().join(", ");
}

/** A prediction: a label, a number or several numbers. */
export function predicted(value, format = number) {
  if (Array.isArray(value)) return value.map((item) => predicted(item, format)).join(", ");
  return typeof value === "number" && !Number.isInteger(value) ? format(value) : literal(value);
}

export function duration(seconds) {
  if (seconds === null || seconds === undefined) return NOTHING;
  if (seconds < 0.1) return `${Number((1000 * seconds).toPrecision(2))} ms`;
  if (seconds < 10) return `${Number(seconds.toPrecision(2))} s`;
  if (seconds < 100) return `${count(seconds)} s`;
  return seconds < 6000 ? `${count(seconds / 60)} min` : `${count(seconds / 3600)} h`;
}

export function ago(moment) {
  const minutes = (Date.now() - Date.parse(moment)) / 60_000;
  if (minutes < 1) return "just now";
  if (minutes < 60) return relative.format(-Math.floor(minutes), "minute");
  if (minutes < 24 * 60) return relative.format(-Math.floor(minutes / 60), "hour");
  return new Date(moment).toLocaleDateString("en-GB", { dateStyle: "medium" });
}
