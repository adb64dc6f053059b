// Shows the view that the address names.

import * as draft from "./draft.js";
import * as health from "./health.js";
import * as lists from "./lists.js";
import { attempt, byId } from "./page.js";
import * as rules from "./rules.js";
import { get } from "./server.js";
import * as types from "./types.js";

const VIEWS = { lists, draft, rules, types, health };

const route = attempt(async () => {
  const [asked, id = ""] = location.hash.slice(1).split("/");
  const name = Object.hasOwn(VIEWS, asked) ? asked : "lists";
  for (const other in VIEWS) byId(`view-${other}`).hidden = other !== name;
  for (const link of document.querySelectorAll("nav a")) link.ariaCurrent = link.hash === `#${name}` ? "page" : null;
  lists.hide();
  VIEWS[name].show(decodeURIComponent(id));
  if (name === "draft" || name === "rules") {
    byId("type-names").replaceChildren(...(await get("types?length=100")).types.map((type) => new Option(type)));
  }
});

addEventListener("hashchange", route);
route();
health.poll();
