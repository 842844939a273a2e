// The line at the top of a job: how far it is, and in the end what came of it.

import { h, show } from "../lib/dom.js";
import { count, duration } from "../lib/format.js";
import { getJobOutcome } from "../lib/job-outcome.js";
import { SETTINGS, STATES, VERDICTS, settingsOf } from "../lib/words.js";
import { action, submit } from "./controls.js";
import { icon } from "./icons.js";

/** An element with `update(words, fraction, secondsLeft)` and `connected(yesOrNo)`. */
export function progressCard(cancel) {
  const [words, left] = [h("strong"), h("span.muted")];
  const bar = h("progress", { "aria-label": "Progress" });
  const lost = h(
    "p.loading",
    { role: "status", hidden: true },
    "The connection is lost. Trying again…",
  );
  const body = h("div.stack", h("p.split", words, left), bar, lost);
  return Object.assign(h("section.card.banner", body, action("button", "Cancel", cancel)), {
    update(text, fraction, seconds) {
      show(words, text);
      show(left, seconds > 0 && `About ${duration(Math.ceil(seconds))} left`);
      if (fraction === null) bar.removeAttribute("value"); // indeterminate
      else bar.value = fraction ?? 0;
    },
    connected: (isConnected) => (lost.hidden = isConnected),
  });
}

export function progressWords({ status, progress }) {
  const { queue_position: place, epoch, epochs, trying_rate: rate } = progress ?? {};
  if (place) return place === 1 ? "Next in the queue" : `Number ${count(place)} in the queue`;
  if (rate) {
    return `Looking for the best learning rate: trying ${rate} (${duration(progress.seconds)} so far)`;
  }
  if (epoch === undefined) return status === "queued" ? "Waiting for a worker" : "Getting ready";
  return `Epoch ${count(Math.min(epoch + 1, epochs))} of ${count(epochs)}`;
}

export function verdictCard({ status, diagnosis, error, result, spec, warnings }, hasDataset) {
  const verdict = getJobOutcome({ status, diagnosis, warnings });
  if (!verdict) {
    if (error) return banner("bad", "The job failed", h("p", error.detail));
    if (status !== "cancelled") return null;
    const kept = result ? "Its best model so far was kept." : "It had no model yet.";
    return banner("neutral", "The job was cancelled", h("p", kept));
  }
  const { detail } = diagnosis;
  const suggestion = hasDataset && diagnosis.suggestion;
  return banner(
    STATES[verdict][1],
    VERDICTS[verdict],
    [h("p", detail), suggestion && changes(spec, suggestion)],
    suggestion && action("button.primary", "Run the suggestion", () => submit("jobs", suggestion)),
  );
}

function banner(tone, title, content, button) {
  return h(
    `section.card.banner.verdict.${tone}`,
    icon(tone),
    h("div", h("h2", title), content),
    button,
  );
}

function changes(spec, suggestion) {
  const [before, after] = [spec, suggestion].map(settingsOf);
  const changed = Object.keys(SETTINGS).filter((name) => before[name] !== after[name]);
  return h(
    "ul.changes",
    changed.map((name) => h("li", `${SETTINGS[name]}: ${before[name]} → `, h("b", after[name]))),
  );
}
