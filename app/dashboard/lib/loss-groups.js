/**
 * Sorts a loss report's groups by descending `share`. The API orders date buckets by time instead.
 * @template {{ share: number }} LossGroup
 * @param {LossGroup[]} groups
 */
export function sortGroupsByShare(groups) {
  return groups.toSorted((first, second) => second.share - first.share);
}
