import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { SETTINGS } from "../lib/words.js";
import { when } from "../parts/layout.js";
import { listing } from "../parts/listing.js";
import { badge } from "../parts/states.js";

export function comparisonsView(visit) {
  const varied = ({ vary }) =>
    Object.keys(vary)
      .map((name) => SETTINGS[name])
      .join(" × ");
  return listing(visit, {
    section: "comparisons",
    title: "Comparisons",
    about: "Several settings race on the same rows, from the same start.",
    empty: [
      "No comparisons yet",
      "Open a dataset, pick what to predict, and unfold “Compare several settings”.",
      ["Choose a dataset", "#/datasets"],
    ],
    columns: [
      ["Varies", (each) => h("a", { href: `#/comparisons/${each.id}` }, varied(each))],
      ["Status", (each) => badge(each.status)],
      ["Jobs", (each) => count(each.jobs.length), "number"],
      ["Created", (each) => when(each.created_at), "number muted"],
    ],
  });
}
