// Accessors for the values of a form.

/**
 * Returns the trimmed value of the field `name`, or undefined if it is blank or absent.
 * @param {FormData} fields
 * @param {string} name
 */
export function getFieldText(fields, name) {
  return String(fields.get(name) ?? "").trim() || undefined;
}

/**
 * Returns options for `select` whose labels equal their values.
 * @param {string[]} values
 * @returns {[string, string][]}
 */
export function createOptions(values) {
  return values.map((value) => [value, value]);
}
