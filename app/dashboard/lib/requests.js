// From a form's fields to the request that they mean. An empty field is left to Talweg.

/** Text that is no number goes as it is, so that the API's refusal can name it. */
export function asNumber(text) {
  if (!text?.trim()) return undefined;
  const [, digits, percent] = text.trim().match(/^(.+?)(%?)$/);
  return Number.isFinite(Number(digits)) ? digits / (percent ? 100 : 1) : text.trim();
}

/** An integer has no decimals, so `1.000`, `1,000` and `1 000` all mean 1000. */
export function asInteger(text) {
  const hasDigitGroups = /^[1-9]\d{0,2}([.,\s]\d{3})+$/.test(text?.trim());
  return asNumber(hasDigitGroups ? text.replace(/\D/g, "") : text);
}

export function asList(text, separator = ",") {
  return (text ?? "")
    .split(separator)
    .map((part) => part.trim())
    .filter(Boolean);
}

export function jobRequest(dataset, fields) {
  const text = (name) => fields.get(name) || undefined;
  const number = (name) => asNumber(fields.get(name));
  const [loss, output] = asList(fields.get("loss"), "/");
  const heldOut = number("validation");
  return stated({
    dataset,
    target: text("target"),
    ignore: some(fields.getAll("ignore").filter((name) => name !== text("target"))),
    task: text("task"),
    loss,
    model: stated({
      hidden: text("hidden") && asLayers(text("hidden")),
      activation: text("activation"),
      output_activation: output,
    }),
    optimizer: text("optimizer"),
    learning_rate: number("learning_rate"),
    schedule: text("schedule"),
    epochs: asInteger(text("epochs")),
    batch_size: asInteger(text("batch_size")),
    validation: heldOut === 0 ? null : heldOut && { fraction: heldOut },
    costs: stated({ false_alarm: number("false_alarm"), miss: number("miss") }),
    seed: asInteger(text("seed")),
  });
}

/** Undefined while there is nothing to vary. */
export function comparisonRequest(dataset, fields) {
  const vary = stated({
    optimizer: some(fields.getAll("vary_optimizer")),
    learning_rate: some(asList(fields.get("vary_learning_rate")).map(asNumber)),
    batch_size: some(asList(fields.get("vary_batch_size")).map(asInteger)),
    loss: some(fields.getAll("vary_loss")),
    hidden: some(asList(fields.get("vary_hidden"), ";").map(asLayers)),
  });
  return vary && { job: jobRequest(dataset, fields), vary };
}

function asLayers(text) {
  return text.trim() === "none" ? [] : asList(text, /[, ]/).map(asInteger);
}

function some(list) {
  return list.length ? list : undefined;
}

/** The fields that have a value, or undefined if none has. */
function stated(fields) {
  const entries = Object.entries(fields).filter(([, value]) => value !== undefined);
  return some(entries) && Object.fromEntries(entries);
}
