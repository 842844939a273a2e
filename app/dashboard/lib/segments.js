// The segments of a grouped history.

/** @import { Group, HistoryPoint } from "./responses.js" */

/** @typedef {{ key: string, label: string, rowCount: number, points: HistoryPoint[] }} Segment */

/**
 * Returns a key that distinguishes a missing value from every text.
 * @param {{ group?: Group }} pointOrAlert
 */
export function getSegmentKey({ group }) {
  return JSON.stringify(group ?? null);
}

/**
 * @param {Group | undefined} group
 * @returns {string}
 */
export function formatGroup(group) {
  if (group === null || group === undefined) return "(missing)";
  return typeof group === "object" ? Object.values(group).map(formatGroup).join(", ") : `${group}`;
}

/**
 * Groups `points` by segment, in descending order of labelled row count.
 * @param {HistoryPoint[]} points
 * @returns {Segment[]}
 */
export function groupBySegment(points) {
  return [...Map.groupBy(points, getSegmentKey)]
    .map(([key, segmentPoints]) => ({
      key,
      label: formatGroup(segmentPoints[0]?.group),
      rowCount: segmentPoints.reduce((sum, { n }) => sum + n, 0),
      points: segmentPoints,
    }))
    .sort((first, second) => second.rowCount - first.rowCount);
}
