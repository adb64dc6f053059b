// The model's type transition, as a grid.

import { byId, empty, h, latest } from "./page.js";
import { get } from "./server.js";

export const show = latest(async () => {
  const { types, distances, boundary } = await get("types?length=32");
  if (!distances.length) {
    return byId("type-map").replaceChildren(empty("The map appears once the first model has been trained."));
  }
  const cell = (from) => (distance, to) => {
    const verdict = distance < boundary ? "a complement" : "no complement";
    const element = h("td", { title: `${types[from]} → ${types[to]}: ${verdict}, at distance ${distance}` });
    if (from === to) element.className = "itself";
    else element.style.setProperty("--near", Math.max(0, 1 - distance / (1.25 * boundary)));
    return element;
  };
  const head = h("tr", h("th"), types.map((name) => h("th.upright", h("span", name))));
  const rows = distances.map((row, from) => h("tr", h("th", types[from]), row.map(cell(from))));
  const legend = h("div.legend", "unrelated", h("span"), "strong complement");
  byId("type-map").replaceChildren(h("table.map", head, rows), legend);
});
