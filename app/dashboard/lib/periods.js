// Labels for the periods of a monitor's history.

/** @import { Frequency } from "./responses.js" */

/** @param {Intl.DateTimeFormatOptions} options */
const createFormatter = (options) =>
  new Intl.DateTimeFormat("en-GB", { ...options, timeZone: "UTC" }).format;
const formatDate = createFormatter({ dateStyle: "medium" });
const formatMonth = createFormatter({ month: "short", year: "numeric" });

/**
 * Formats the local date and time in `timestamp`, regardless of the browser's time zone.
 * @param {string} timestamp The start of the period in ISO 8601, with the history's UTC offset.
 * @param {Frequency} frequency
 */
export function formatPeriodStart(timestamp, frequency) {
  const date = new Date(timestamp.slice(0, 10));
  if (frequency === "month") return formatMonth(date);
  return frequency === "hour"
    ? `${formatDate(date)}, ${timestamp.slice(11, 16)}`
    : formatDate(date);
}

/**
 * An hour includes its UTC offset, because a local hour repeats when daylight saving time ends.
 * @param {string} timestamp
 * @param {Frequency} frequency
 */
export function formatPeriod(timestamp, frequency) {
  const start = formatPeriodStart(timestamp, frequency);
  if (frequency === "hour") return `${start} UTC${timestamp.match(/[+-]\d\d:\d\d$/)?.[0] ?? ""}`;
  return frequency === "week" ? `Week of ${start}` : start;
}
