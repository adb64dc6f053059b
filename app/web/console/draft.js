// A product's list, before the product is published.

import { entriesTable } from "./entries.js";
import { attempt, byId, empty, h, latest, linkTo, toast } from "./page.js";
import { call, get, productPath } from "./server.js";

const form = byId("draft");
const fields = () => Object.fromEntries(new FormData(form));

export const show = latest(async () => {
  const draft = fields();
  if (!draft.title.trim() && !draft.type.trim()) {
    return byId("draft-list").replaceChildren(h("div.card", empty("Type a title, and its list appears here.")));
  }
  const list = await call("POST", "drafts", draft);
  const type = h("span.chip.plain", draft.type.trim() ? list.type : `Inferred type: ${list.type}`);
  byId("draft-list").replaceChildren(h("div.caption", h("h2", "Would go with"), type), entriesTable(list));
}, 300);

async function isTaken(id) {
  try {
    return Boolean(await get(productPath(id)));
  } catch (error) {
    if (error.status === 404) return false;
    throw error;
  }
}

form.oninput = show;
form.onsubmit = attempt(async (event) => {
  event.preventDefault();
  const product = fields();
  if (await isTaken(product.item_id)) throw new Error("A product already has this id. Choose another.");
  await call("POST", "products", product);
  toast(`Published ${product.title || product.item_id}.`);
  form.reset();
  location.hash = linkTo(product.item_id);
});
