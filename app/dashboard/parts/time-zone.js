import { h } from "../lib/dom.js";
import { field } from "./controls.js";

/**
 * Returns a `time_zone` field that suggests the IANA names known to the browser.
 * @param {string} value
 * @param {string} [hint]
 */
export function createTimeZoneField(value, hint) {
  const names = new Set(["UTC", ...Intl.supportedValuesOf("timeZone")]);
  const options = [...names].map((name) => h("option", { value: name }));
  return [
    field("Time zone", h("input", { name: "time_zone", list: "time-zones", value }), hint),
    h("datalist", { id: "time-zones" }, options),
  ];
}
