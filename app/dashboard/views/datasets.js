import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { datasetName } from "../lib/words.js";
import { when } from "../parts/layout.js";
import { listing } from "../parts/listing.js";

export function datasetsView(visit) {
  return listing(visit, {
    section: "datasets",
    title: "Datasets",
    about: "Open one to see its columns and to train on it.",
    tools: h("a.button", { href: "#/" }, "Add a file"),
    empty: ["No datasets yet", "Each file that you upload is kept here.", ["Upload a file", "#/"]],
    columns: [
      ["Name", (dataset) => h("a", { href: `#/datasets/${dataset.id}` }, datasetName(dataset))],
      ["Rows", (dataset) => count(dataset.rows), "number"],
      ["Uploaded", (dataset) => when(dataset.created_at), "number muted"],
    ],
  });
}
