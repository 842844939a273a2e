// The state that is shown for a job. A verdict describes only the loss curve.

/**
 * Returns a key of `STATES`, or undefined if the job has no verdict. "healthy" requires a job that
 * was not cancelled and has no warning of target leakage.
 * @param {object} job
 * @param {string} job.status
 * @param {{ verdict: string } | null} job.diagnosis
 * @param {{ code: string }[]} job.warnings
 */
export function getJobOutcome({ status, diagnosis, warnings }) {
  if (diagnosis?.verdict !== "healthy") return diagnosis?.verdict;
  if (warnings.some(({ code }) => code === "target_leak")) return "possible_leak";
  return status === "cancelled" ? undefined : "healthy";
}
