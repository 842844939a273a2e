// The first page: drop a file, or try generated data.

import { go, withQuery } from "../lib/address.js";
import { post, send } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { asList } from "../lib/requests.js";
import { shopOrders } from "../lib/shop.js";
import { action, dropZone, field, select, submit } from "../parts/controls.js";
import { curlLine, folded } from "../parts/layout.js";
import { outlet } from "../parts/states.js";

const STEPS = [
  ["Bring a table", "One row for each order, week or ticket, just as it was exported."],
  ["Pick what to predict", "Talweg chooses the network, and holds rows out to score it honestly."],
  ["Use the model", "Read the verdict in plain words, then drop new rows to get predictions."],
];

export async function startView() {
  const outcome = outlet();
  const line = h("div", curlLine("Upload a file", uploadOf({ name: "orders.csv" })));
  const retry = h("button", { hidden: true }, "Read the file again");
  const options = h("form.stack", { onsubmit: uploadAgain }, readingFields(), h("div", retry));
  const fold = folded("Reading options, for a file that is ambiguous", options);
  let lastFile;

  function upload(file) {
    lastFile = file;
    const request = uploadOf(file, Object.fromEntries(new FormData(options)));
    line.replaceChildren(curlLine("Upload this file", request));
    outcome.load(`Reading ${file.name}…`, async () => {
      const dataset = await send(request).catch((error) => {
        retry.hidden = false;
        fold.open ||= error.status === 422;
        throw error;
      });
      if (outcome.isConnected) go(`datasets/${dataset.id}`);
    });
  }

  function uploadAgain(event) {
    event.preventDefault();
    if (lastFile) upload(lastFile);
  }

  return h(
    "div.stack.start",
    h(
      "header",
      h("h1", "From a table to a model you can use"),
      h("p.muted", "Talweg trains a network on your file, and tells you how good it is."),
    ),
    h(
      "section.card.stack",
      dropZone("Drop a file here", "CSV, Excel, Parquet, JSON Lines or .npz", upload),
      outcome,
      fold,
    ),
    h(
      "section.card.banner",
      h(
        "div",
        h("h2", "No file at hand?"),
        h("p.muted", "Learn to spot fraud in generated orders of TecnoMarket, a fictional shop."),
      ),
      action("button.primary", "Try it with shop data", trainOnShopData),
    ),
    h(
      "ol.steps",
      STEPS.map(([title, text]) => h("li", h("strong", title), h("p.muted", text))),
    ),
    line,
  );
}

async function trainOnShopData() {
  const dataset = await send(uploadOf(shopOrders()));
  await submit("jobs", { dataset: dataset.id, target: "fraud", ignore: ["order_id"], seed: 1 });
}

function uploadOf(file, { categories, ...options } = {}) {
  const names = asList(categories);
  const types =
    names.length && JSON.stringify(Object.fromEntries(names.map((name) => [name, "category"])));
  return post(withQuery("/v1/datasets", { ...options, types }), { file });
}

function readingFields() {
  const menu = (name, options) => select(name, [["", "Work it out"], ...Object.entries(options)]);
  const input = (name, placeholder = "Work it out") => h("input", { name, placeholder });
  return h(
    "div.fields",
    field(
      "Decimal mark",
      menu("decimal", { ".": "Point, as in 1,234.5", ",": "Comma, as in 1.234,5" }),
    ),
    field(
      "Date order",
      menu("date_order", { dmy: "Day first", mdy: "Month first", ymd: "Year first" }),
    ),
    field(
      "Separator",
      menu("separator", { ",": "Comma", ";": "Semicolon", tab: "Tab", space: "Space" }),
    ),
    field("Header", menu("header", { true: "The first row has names", false: "There is none" })),
    field("Rows to skip", input("skip_rows")),
    field("Encoding", input("encoding")),
    field("Sheet", input("sheet", "The first")),
    field("Missing value", input("missing", "Such as -999")),
    field("Columns that are categories", input("categories", "Such as postcode, store")),
  );
}
