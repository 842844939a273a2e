// Predictions from anywhere, scored against the baseline, with their worst rows.

import { remember } from "../lib/address.js";
import { get, post, send } from "../lib/api.js";
import { ask } from "../lib/dialog.js";
import { h, show } from "../lib/dom.js";
import { count, counted, literal, number, percent, predicted } from "../lib/format.js";
import { sortGroupsByShare } from "../lib/loss-groups.js";
import { buildLossRequest, listAppliedOptions, resolveColumns } from "../lib/loss-request.js";
import { createDistinctFormat } from "../lib/precision.js";
import { checkbox, dropZone, field, select } from "../parts/controls.js";
import { card, curlLine, definitions, folded, pageHead, table } from "../parts/layout.js";
import { BASELINE, againstBaseline } from "../parts/scores.js";
import { emptyState, outlet, warnings } from "../parts/states.js";

const DRAFT = "talweg.predictions";
const LONGEST_DRAFT = 1_000_000;
const LONGEST_IN_CURL = 4000;
const EXAMPLE =
  "sold,forecast\n120,112\n135,141\n98,104\n410,265\n152,149\n88,97\n260,243\n171,180";

export async function lossView({ query, signal }) {
  const { items: losses } = await send(get("/v1/losses"), signal);
  const input = (name, placeholder) => h("input", { name, placeholder, value: query.get(name) });
  const names = losses.map(({ name }) => [name, name]);
  const menu = select("loss", names, query.get("loss") ?? "mae");
  const [actual, prediction] = [input("y_true", "y_true"), input("y_pred", "y_pred")];
  const rows = h("textarea", {
    rows: 7,
    spellcheck: "false",
    placeholder: "actual,predicted\n120,112\n135,141",
    oninput: typed,
  });
  const [summary, parameters, outcome] = [h("span"), h("div.fields"), outlet()];
  const fileNote = h("div.stack");
  const form = h(
    "form.card.stack",
    { onsubmit: compute, oninput: saveForm },
    field("Loss", menu, summary),
    field("Paste rows from a spreadsheet, CSV or JSON", rows),
    dropZone("Drop a file", "CSV, Excel, Parquet, JSON Lines or .npz", dropped),
    fileNote,
    h(
      "div.fields",
      field("Column of actual values", actual),
      field("Column of predictions", prediction),
    ),
    folded(
      "More options",
      parameters,
      h(
        "div.fields",
        field(
          "Classes",
          input("classes", "Such as no,yes"),
          "For text labels: negative first, or one for each column of predictions.",
        ),
        field("Group by", input("group_by", "A column"), "Shows the loss of each group."),
        field("Weights", input("sample_weight", "A column")),
      ),
      checkbox("The predictions are logits", {
        name: "from_logits",
        value: "true",
        checked: query.has("from_logits"),
      }),
    ),
    h(
      "div.actions.left",
      h("button.primary", "Compute the loss"),
      h("button", { type: "button", onclick: useExample }, "Use an example"),
    ),
  );
  let file, fileStart;
  const getSource = () => ({ file, text: file ? fileStart : rows.value });
  const getLoss = () => losses.find(({ name }) => name === menu.value);

  function describeLoss() {
    const loss = getLoss();
    show(summary, loss.summary);
    show(
      parameters,
      loss.parameters.map((each) =>
        field(each.name, input(each.name, literal(each.default)), each.description),
      ),
    );
  }

  /** An inferred column name is a placeholder, so it cannot replace a typed one. */
  function showSource() {
    const { names } = resolveColumns(new FormData(form), getSource());
    for (const control of [actual, prediction]) {
      control.placeholder = names[control.name] ? `Auto: ${names[control.name]}` : control.name;
    }
    const note = `The file ${file?.name} is scored. Edit the pasted rows to score them instead.`;
    show(fileNote, file && rows.value.trim() !== "" && h("small", note));
  }

  function saveForm() {
    const fields = new FormData(form);
    for (const [name, value] of fields) query.set(name, value); // for `describeLoss`
    remember(fields);
    sessionStorage.setItem(DRAFT, rows.value.length > LONGEST_DRAFT ? "" : rows.value);
    showSource();
  }

  function typed() {
    file = null;
  }

  async function dropped(chosen) {
    fileStart = /\.(csv|tsv|txt)$/i.test(chosen.name) ? await chosen.slice(0, 2 ** 16).text() : "";
    file = chosen;
    compute();
  }

  async function useExample() {
    const controls = [...form.querySelectorAll(".field :is(input, textarea)")];
    const hasInput = controls.some(({ value }) => value && value !== EXAMPLE);
    if (hasInput && !(await ask("Replace your rows and options with an example?", "Replace"))) return;
    for (const each of form.querySelectorAll(".field input")) each.value = "";
    form.elements.from_logits.checked = false;
    menu.value = "mae";
    rows.value = EXAMPLE;
    describeLoss();
    typed();
    compute();
  }

  function compute(event) {
    event?.preventDefault();
    saveForm();
    const source = getSource();
    outcome.load("Computing…", async () => {
      if (!source.file && !source.text.trim()) return nothingYet();
      const request = buildLossRequest(getLoss(), new FormData(form), source);
      const { path, body } = request;
      const report = await send(post(path, body), signal);
      const isLong = !body.file && source.text.length > LONGEST_IN_CURL;
      const shown = post(path, isLong ? { file: { name: "predictions.csv" } } : body);
      return [
        describeReport(report, source.file, listAppliedOptions(request, report)),
        !(isLong && body.json) && curlLine("Compute this loss", shown),
      ];
    });
  }

  menu.onchange = describeLoss;
  rows.value = sessionStorage.getItem(DRAFT) ?? "";
  describeLoss();
  showSource();
  if (query.has("loss") && rows.value) compute();
  else show(outcome, nothingYet());
  return [
    pageHead("Score predictions", ["From any model: how wrong are they, and in which rows?"]),
    h("div.columns.reversed", form, outcome),
  ];
}

function nothingYet() {
  const text = "Paste or drop actual values beside their predictions, one row for each.";
  const request = post("/v1/losses/mae", { json: { y_true: [120, 135], y_pred: [112, 141] } });
  return [emptyState(h("h2", "Nothing to score yet"), text), curlLine("Compute a loss", request)];
}

function describeReport({ loss, value, n, baseline, worst, groups, warnings: notes }, file, options) {
  const formatCell = (row, name) =>
    predicted(row[name], createDistinctFormat([row.y_true, row.y_pred]));
  const share = (row) =>
    h("div.share", h("i.bar.own", { style: { "--share": row.share } }), percent(row.share));
  return [
    card(
      `${loss} is ${number(value)}`,
      `Over ${counted(n, "row")}${file ? ` of ${file.name}` : ""}. ${BASELINE}`,
      againstBaseline(value, baseline.value, "Yours"),
      definitions(options),
      warnings(notes),
    ),
    card(
      "The worst rows",
      null,
      table(
        "The worst rows",
        [
          ["Row", (row) => count(row.index + 1), "rank"],
          ["Actual", (row) => formatCell(row, "y_true"), "number"],
          ["Predicted", (row) => formatCell(row, "y_pred"), "number"],
          ["Loss", (row) => h("b", number(row.loss)), "number"],
          ["Share of the total", share, "number"],
        ],
        worst,
      ),
    ),
    groups &&
      card(
        "Groups",
        "Those with the largest share of the loss.",
        table(
          "Groups",
          [
            [
              "Group",
              ({ group }) => literal(group?.constructor === Object ? Object.values(group) : group),
            ],
            ["Rows", (row) => count(row.n), "number"],
            ["Loss", (row) => h("b", number(row.value)), "number"],
            ["Share of the total", share, "number"],
          ],
          sortGroupsByShare(groups).slice(0, 20),
        ),
      ),
  ];
}
