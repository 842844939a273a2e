import { SETTINGS, settingsOf } from "../lib/words.js";
import { card, definitions } from "./layout.js";

export function settingsCard(spec) {
  const used = Object.entries(settingsOf(spec)).filter(([, value]) => value !== "off");
  return card("Settings", null, definitions(used.map(([name, value]) => [SETTINGS[name], value])));
}
