// The form that creates a monitor.

/** @import { LossEntry } from "../lib/responses.js" */
/** @import { ViewContext } from "../parts/listing.js" */

import { go } from "../lib/address.js";
import { get, send } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { literal } from "../lib/format.js";
import { createOptions, getFieldText } from "../lib/forms.js";
import { asInteger, asList, asNumber } from "../lib/requests.js";
import { fetchIfExists } from "../lib/resources.js";
import { metric } from "../lib/words.js";
import { checkbox, field, select } from "../parts/controls.js";
import { curlLine, folded, pageHead } from "../parts/layout.js";
import { outlet } from "../parts/states.js";
import { createTimeZoneField } from "../parts/time-zone.js";

const NAME_PATTERN = "[A-Za-z0-9][A-Za-z0-9._\\-]*";
const NAME_HINT = "Letters, digits, dots, hyphens and underscores.";
const PARAMETER_PREFIX = "params.";
const REGRESSION_METRICS = ["mae", "rmse", "wape", "bias", "r2"];
const CLASSIFICATION_METRICS = ["accuracy", "precision", "recall", "f1", "roc_auc", "pr_auc"];

/** @param {ViewContext} context */
export async function renderNewMonitorView({ signal }) {
  /** @type {{ items: LossEntry[] }} */
  const { items: losses } = await send(get("/v1/losses"), signal);
  const lossSelect = select("loss", createOptions(losses.map(({ name }) => name)), "mae");
  const lossSummary = h("span");
  const parameterFields = h("div.fields");
  const curlPreview = h("div.stack");
  const result = outlet();
  const nameInput = h("input", { name: "name", required: true, pattern: NAME_PATTERN });
  const form = h(
    "form.card.stack",
    { onsubmit: handleSubmit, oninput: updateCurlPreview },
    h(
      "div.fields.wide-fields",
      field("Name", nameInput, NAME_HINT),
      field("Loss", lossSelect, lossSummary),
      createTimeZoneField(
        Intl.DateTimeFormat().resolvedOptions().timeZone,
        "Sets where days begin, and the zone of times that have none.",
      ),
    ),
    createMetricCheckboxes("Metrics for quantities", REGRESSION_METRICS),
    createMetricCheckboxes("Metrics for classes", CLASSIFICATION_METRICS),
    folded("More options", parameterFields, createOptionalFields()),
    result,
    h("div.actions.left", h("button.primary", "Create the monitor")),
  );

  function updateLossFields() {
    const loss = losses.find(({ name }) => name === lossSelect.value);
    show(lossSummary, loss?.summary);
    show(
      parameterFields,
      loss?.parameters.map(({ name, default: defaultValue, description }) =>
        createTextField(name, PARAMETER_PREFIX + name, literal(defaultValue), description),
      ),
    );
  }

  function updateCurlPreview() {
    show(curlPreview, curlLine("Create this monitor", buildRequest(new FormData(form))));
  }

  /** @param {SubmitEvent} event */
  function handleSubmit(event) {
    event.preventDefault();
    const name = nameInput.value;
    const request = buildRequest(new FormData(form));
    result.load("Creating the monitor…", async () => {
      // PUT would replace the definition of an existing monitor.
      if (await fetchIfExists(request.path, signal)) {
        throw new Error(`A monitor named ${name} already exists. Choose another name.`);
      }
      await send(request);
      if (!signal.aborted) go(`monitors/${name}`);
      return null;
    });
  }

  lossSelect.addEventListener("input", updateLossFields);
  updateLossFields();
  updateCurlPreview();
  return [
    pageHead("New monitor", ["Tracks the loss of any model's predictions."]),
    form,
    curlPreview,
  ];
}

function createOptionalFields() {
  const dateOrderSelect = select("date_order", [
    ["", "Reject ambiguous dates"],
    ["dmy", "Day first"],
    ["mdy", "Month first"],
  ]);
  return h(
    "div.fields",
    createTextField("Classes", "classes", "Such as no,yes", "For text labels: negative first."),
    createTextField("Segment columns", "segments", "All other columns", "Such as store,channel."),
    createTextField("Retention in days", "retention_days", "Unlimited", "Older rows are deleted."),
    field("Date order", dateOrderSelect, "For dates such as 01/02/2027."),
  );
}

/**
 * @param {string} label
 * @param {string} name
 * @param {string} placeholder
 * @param {string} hint
 */
function createTextField(label, name, placeholder, hint) {
  return field(label, h("input", { name, placeholder }), hint);
}

/**
 * @param {string} legend
 * @param {string[]} metricNames
 */
function createMetricCheckboxes(legend, metricNames) {
  const checkboxes = metricNames.map((value) =>
    checkbox(metric(value).title, { name: "metrics", value }),
  );
  return h("fieldset", h("legend", legend), h("div.checks", checkboxes));
}

/**
 * Blank fields are undefined, so they are omitted from the JSON and take the API's defaults.
 * @param {FormData} fields
 */
function buildRequest(fields) {
  /** @param {string} name */
  const getList = (name) => {
    const text = getFieldText(fields, name);
    return text && asList(text);
  };
  const parameters = [...fields.keys()]
    .filter((name) => name.startsWith(PARAMETER_PREFIX) && getFieldText(fields, name))
    .map((name) => [
      name.slice(PARAMETER_PREFIX.length),
      parseParameter(getFieldText(fields, name)),
    ]);
  return {
    method: "PUT",
    path: `/v1/monitors/${encodeURIComponent(getFieldText(fields, "name") ?? "NAME")}`,
    json: {
      loss: getFieldText(fields, "loss"),
      params: parameters.length ? Object.fromEntries(parameters) : undefined,
      metrics: fields.getAll("metrics"),
      time_zone: getFieldText(fields, "time_zone"),
      classes: getList("classes"),
      segments: getList("segments"),
      retention_days: asInteger(getFieldText(fields, "retention_days")),
      date_order: getFieldText(fields, "date_order"),
    },
  };
}

/**
 * Parses a boolean, a number or a comma-separated list of numbers.
 * @param {string | undefined} text
 */
function parseParameter(text) {
  if (text === "true" || text === "false") return text === "true";
  const values = asList(text).map(asNumber);
  return values.length === 1 ? values[0] : values;
}
