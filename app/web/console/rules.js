// The rules in force, and a form for more.

import { attempt, byId, count, empty, h, latest, linkTo, table, toast } from "./page.js";
import { call, get } from "./server.js";

const SHOWN = 500;
const item = (rule, field) => h("a", { href: linkTo(rule[field]), title: rule[field] }, rule.titles[rule[field]] ?? rule[field]);
const type = (name) => h("b", name);
const between = (rule, first, second) =>
  rule.one_way ? ["Never show ", second, " with ", first] : ["Never show ", first, " and ", second, " together"];

const KINDS = {
  pin: {
    label: ["Pin", "pinned"],
    fields: ["item_id", "complement_id", "position"],
    words: (rule) => ["Show ", item(rule, "complement_id"), " with ", item(rule, "item_id"), `, in place ${rule.position}`],
  },
  block_pair: {
    label: ["Blocked pair", "bad"],
    fields: ["item_id", "complement_id"],
    words: (rule) => between(rule, item(rule, "item_id"), item(rule, "complement_id")),
  },
  block_types: {
    label: ["Blocked types", "bad"],
    fields: ["type", "complement_type"],
    words: (rule) => between(rule, type(rule.type), type(rule.complement_type)),
  },
  block_product: { label: ["Blocked product", "bad"], fields: ["item_id"], words: (rule) => ["Never show ", item(rule, "item_id")] },
  allow_same_type: {
    label: ["Same type", "model"],
    fields: ["type"],
    words: (rule) => ["Let ", type(rule.type), " complement each other"],
  },
};

export async function addRule(rule, message) {
  const [added] = await call("POST", "rules", rule);
  toast(added.why_idle ? `Added, but idle. ${added.why_idle}` : message, () => remove(added));
}

async function remove(rule) {
  await call("DELETE", `rules/${rule.id}`);
  refresh();
}

function row(rule) {
  const { label, words } = KINDS[rule.rule];
  const removeWithUndo = attempt(async () => {
    await remove(rule);
    toast("Removed the rule.", () => call("POST", "rules", rule).then(refresh));
  });
  return h(
    "tr",
    h("td", h(`span.chip.${label[1]}`, label[0])),
    h("td", words(rule)),
    h("td", rule.why_idle ? h("span.problem", rule.why_idle) : "In effect"),
    h("td.actions", h("button", { onclick: removeWithUndo }, "Remove")),
  );
}

export function show(id) {
  if (id) [form.elements.rule.value, form.elements.item_id.value] = ["pin", id];
  showFields();
  refresh();
}

const refresh = latest(async () => {
  const rules = (await get("rules")).sort((a, b) => b.rule.localeCompare(a.rule));
  const listed = rules.length ? table(["Kind", "Rule", "State", ""], rules.slice(0, SHOWN).map(row)) : empty("There are no rules yet.");
  const more = rules.length > SHOWN && empty(`And ${count(rules.length - SHOWN)} more, which GET /rules lists.`);
  byId("rules").replaceChildren(h("div.card.scrolls", listed, more));
});

const form = byId("rule");

function showFields() {
  for (const input of form.querySelectorAll("input")) {
    input.disabled = input.parentElement.hidden = !KINDS[form.elements.rule.value].fields.includes(input.name);
  }
}

const suggest = latest(async () => {
  if (document.activeElement.list?.id !== "product-ids") return;
  const products = await get(`products?q=${encodeURIComponent(document.activeElement.value.slice(0, 200))}`);
  byId("product-ids").replaceChildren(...products.map((one) => new Option(one.title ?? "", one.item_id)));
}, 150);

form.elements.rule.onchange = showFields;
form.oninput = suggest;
form.onsubmit = attempt(async (event) => {
  event.preventDefault();
  const rule = Object.fromEntries(new FormData(form));
  await addRule({ ...rule, position: rule.position && Number(rule.position) }, "Added the rule.");
  for (const input of form.querySelectorAll("input")) input.value = input.defaultValue;
  refresh();
});
