// A form that submits a table, which is either a file or an uploaded dataset.

/** @import { RequestBody } from "../lib/api.js" */
/** @import { Content } from "../lib/dom.js" */
/** @import { DatasetSummary, Page } from "../lib/responses.js" */

import { get, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { counted } from "../lib/format.js";
import { datasetName } from "../lib/words.js";
import { dropZone, field, select } from "./controls.js";
import { outlet } from "./states.js";

const MAX_DATASET_COUNT = 100;

/** @typedef {{ name: string, body: RequestBody }} TableSource */

/**
 * Fetches the most recent datasets.
 * @param {AbortSignal} signal
 * @returns {Promise<Page<DatasetSummary>>}
 */
export function fetchDatasets(signal) {
  return send(get(`/v1/datasets?limit=${MAX_DATASET_COUNT}`), signal);
}

/**
 * Returns the form, followed by the result of its most recent submission.
 * @param {object} options
 * @param {string} options.label The form's accessible name and the text of its submit button.
 * @param {string} options.fileHint
 * @param {Promise<Page<DatasetSummary>>} [options.datasets] Omitted if only files are valid.
 * @param {Content} [options.fields] Additional fields, whose values are passed to `submit`.
 * @param {boolean} [options.isExclusive] Ignores submissions while one is pending. Required for
 *   a write, whose error would otherwise be discarded as a stale response.
 * @param {(source: TableSource, fields: FormData) => Promise<Content>} options.submit
 */
export function createSourceForm({ label, fileHint, datasets, fields, isExclusive, submit }) {
  /** @type {TableSource | undefined} */
  let source;
  /** @type {DatasetSummary[]} */
  let availableDatasets = [];
  const datasetSelect = select("", [["", "None"]]);
  const datasetHint = h("span");
  const selection = h("span.muted", { "aria-live": "polite" });
  const button = h("button.primary", label);
  const result = outlet();

  /** @param {TableSource | undefined} newSource */
  function setSource(newSource) {
    source = newSource;
    show(selection, source && `Selected: ${source.name}`);
  }

  /** @param {File} file */
  function selectFile(file) {
    datasetSelect.value = "";
    setSource({ name: file.name, body: { file } });
  }

  function selectDataset() {
    const dataset = availableDatasets.find(({ id }) => id === datasetSelect.value);
    setSource(dataset && { name: datasetName(dataset), body: { json: { dataset: dataset.id } } });
  }

  /** @param {SubmitEvent} event */
  async function handleSubmit(event) {
    event.preventDefault();
    if (button.ariaBusy) return;
    if (isExclusive) button.ariaBusy = "true";
    await result.load(source ? `Reading ${source.name}…` : null, async () => {
      if (!source) throw new Error(`Choose a file${datasets ? " or a dataset" : ""} first.`);
      return submit(source, new FormData(form));
    });
    button.ariaBusy = null;
  }

  datasetSelect.addEventListener("change", selectDataset);
  datasets?.then(
    ({ items, next_cursor: nextCursor }) => {
      availableDatasets = items;
      for (const dataset of items) {
        const text = `${datasetName(dataset)} (${counted(dataset.rows, "row")})`;
        datasetSelect.append(h("option", { value: dataset.id }, text));
      }
      show(datasetHint, nextCursor && `The newest ${MAX_DATASET_COUNT} are listed.`);
    },
    (error) => show(datasetHint, `Cannot list the datasets. ${error.message}`),
  );

  const form = h(
    "form.stack",
    { "aria-label": label, onsubmit: handleSubmit },
    h(
      "div.table-source",
      dropZone("Drop a file", fileHint, selectFile),
      datasets && field("Or use a dataset", datasetSelect, datasetHint),
    ),
    fields,
    h("div.actions.left", button, selection),
  );
  return [form, result];
}
