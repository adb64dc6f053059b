// A list as a table, with the evidence for each entry.

import { count, empty, h, linkTo, table, tile } from "./page.js";

const REASONS = {
  bought_together: ["Bought together", "good"],
  similar_items_bought_together: ["Bought with similar items", "model"],
  complementary_type: ["Complementary type", "model"],
  same_range: ["Same range", "model"],
  browsed_together: ["Browsed together", "plain"],
  popular: ["Popular", "plain"],
  new: ["New", "new"],
  pinned: ["Pinned", "pinned"],
};

export const nameOf = (product) => product.title ?? product.item_id;
export const detailsOf = (product) =>
  [product.type, product.brand, product.price?.toFixed(2)].filter(Boolean).join(" · ");

export function productCell(product, tag = "div") {
  const name = tag === "a" ? h("b", nameOf(product)) : h("a", { href: linkTo(product.item_id), title: nameOf(product) }, nameOf(product));
  return h(`${tag}.product`, tile(product.type), h("div", name, h("small", detailsOf(product))));
}

/** `actions` gives an entry's buttons. `before` has the ids as they were last shown, to mark what has moved. */
export function entriesTable(list, { actions, before } = {}) {
  if (!list.entries.length) return h("div.card", empty(list.why_empty ?? "The list is empty."));
  const best = Math.max(...list.entries.map((entry) => entry.score));
  const rows = list.entries.map((entry, place) => {
    const [reason, tone] = REASONS[entry.reason] ?? [entry.reason, "plain"];
    const bar = h("span");
    bar.style.width = `${Math.max(3, 100 * Math.sqrt(entry.score / best))}%`;
    const counts = [entry.bought_together, entry.viewed_together].map((n) => h("td.number", n ? count(n) : "–"));
    return h(
      before && before[place] !== entry.product.item_id ? "tr.moved" : "tr",
      h("td.rank", place + 1),
      h("td.wide", productCell(entry.product)),
      h("td", h(`span.chip.${tone}`, reason)),
      h("td", h("div.bar", { title: `Score ${entry.score}` }, bar)),
      list.product && counts,
      h("td.number", count(entry.product.sales)),
      actions && h("td.actions", actions(entry)),
    );
  });
  const together = list.product ? ["#Bought with", "#Viewed with"] : [];
  return h("div.card.scrolls.entries", table(["", "Complement", "Why", "Strength", ...together, "#Sold", ...(actions ? [""] : [])], rows));
}
