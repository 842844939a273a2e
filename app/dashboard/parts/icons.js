import { svg } from "../lib/dom.js";

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";
const PATHS = {
  good: `${RING}M8 12.5l2.8 2.8 5.2-6`,
  bad: `${RING}M9 9l6 6M15 9l-6 6`,
  neutral: `${RING}M12 11v5M12 8v.1`,
  warning: "M12 4 2.5 20h19zM12 10v4.5M12 17.2v.1",
  upload: "M12 15V4M7.5 8.5 12 4l4.5 4.5M4 14v4a2 2 0 0 0 2 2h12a2 2 0 0 0 2-2v-4",
  curve: "M4 4v16h16M8 6c1.5 7 4 10 12 10",
};

export function icon(name) {
  const shape = svg("path", { d: PATHS[name] });
  return svg("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, shape);
}
