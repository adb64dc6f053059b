// Finding a product, and watching and shaping its list.

import { detailsOf, entriesTable, nameOf, productCell } from "./entries.js";
import { attempt, byId, count, empty, h, latest, linkTo, tile, toast } from "./page.js";
import { addRule } from "./rules.js";
import { call, follow, get, productPath } from "./server.js";

const COUNTS_MS = 3000; // counts change without the list's changing

let chosen, shown, watching, drawn;

const search = latest(async () => {
  const words = byId("search").value;
  const products = await get(`products?length=40&q=${encodeURIComponent(words)}`);
  const links = products.map((product) => Object.assign(productCell(product, "a"), { href: linkTo(product.item_id) }));
  const none = words ? "No product has these words." : "There are no products yet. Load a catalog with `pcompanion ingest`, or add one under New product.";
  byId("results").replaceChildren(h("h3", words ? "Results" : "Best sellers"), ...(links.length ? links : [empty(none)]));
  markChosen();
  if (watching && !chosen && products.length) location.replace(linkTo(products[0].item_id));
});

const refresh = latest(async () => {
  const id = chosen;
  if (!id || !watching) return;
  try {
    const list = await get(productPath(id));
    if (id === chosen) draw(list);
  } catch (error) {
    if (error.status !== 404 || id !== chosen) return;
    drawn = null;
    byId("product").replaceChildren(h("div.card", empty(error.message)));
  }
}, 250);

function markChosen() {
  for (const link of byId("results").querySelectorAll("a")) link.ariaCurrent = link.hash === linkTo(chosen) || null;
}

function button(label, title, action) {
  const act = attempt(async () => {
    await action();
    refresh();
  });
  return h("button", { title, onclick: act }, label);
}

function actionsFor(product) {
  return (entry) => {
    const pair = { item_id: product.item_id, complement_id: entry.product.item_id };
    const name = nameOf(entry.product);
    const unpin = async () => {
      await call("DELETE", `rules/${entry.pin_id}`);
      toast(`Unpinned ${name}.`);
    };
    return [
      entry.pin_id
        ? button("Unpin", "Let the model place it", unpin)
        : button("Pin", "Put it first", () => addRule({ rule: "pin", ...pair }, `Pinned ${name}.`)),
      button("Block", "Keep it out of this list", () =>
        addRule({ rule: "block_pair", ...pair, one_way: true }, `Blocked ${name} in this list.`),
      ),
    ];
  };
}

function draw(list) {
  if (drawn === (drawn = JSON.stringify(list))) return;
  const product = list.product;
  const everywhere = () =>
    addRule({ rule: "block_product", item_id: product.item_id }, `Blocked ${nameOf(product)} in every list.`);
  const head = h(
    "div.card.subject",
    tile(product.type),
    h(
      "div",
      h("h1", nameOf(product)),
      h(
        "p",
        `${detailsOf(product)} · ${product.item_id}`,
        product.is_type_inferred && h("span.chip.plain", "Type inferred"),
        !product.in_stock && h("span.chip.bad", "Not on sale"),
        product.is_blocked && h("span.chip.bad", "Blocked everywhere"),
      ),
    ),
    h("div.figure", h("b", count(product.sales)), h("small", "orders")),
    !product.is_blocked && button("Block everywhere", "Keep this product out of every list", everywhere),
  );
  const pinAnother = h("a", { href: `#rules/${encodeURIComponent(product.item_id)}` }, "Pin another");
  const changed = `Changed at ${new Date(list.as_of).toLocaleTimeString("en-GB")} · model ${list.model}`;
  byId("product").replaceChildren(
    head,
    h("div.caption", h("h2", "Goes with"), h("span.chip.good", h("span.dot.on"), "Live"), h("small", changed), pinAnother),
    entriesTable(list, { actions: actionsFor(product), before: shown }),
  );
  shown = list.entries.map((entry) => entry.product.item_id);
}

export function show(id) {
  hide();
  [chosen, shown, drawn, watching] = [id || chosen, null, null, new AbortController()];
  if (chosen) follow(chosen, watching.signal, refresh);
  search();
  refresh();
}

export function hide() {
  watching?.abort();
  watching = null;
}

byId("search").oninput = search;
setInterval(() => (chosen ? refresh() : watching && search()), COUNTS_MS);
