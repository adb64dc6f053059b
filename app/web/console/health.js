// Throughput, lag, rejects and models. It is polled all the time, so that the chart has a past when it is opened.

import { byId, count, empty, h, pause, table } from "./page.js";
import { get } from "./server.js";

const POLL_MS = 1000;
const KEPT = 120;
const SMOOTHED = 5;
const samples = [];

/** By how much a total grew each second, up to a sample. */
function rate(name, end = samples.length - 1, over = SMOOTHED) {
  const [first, last] = [samples[Math.max(0, end - over)], samples[end]];
  return first === last ? 0 : Math.max(0, (1000 * (last[name] - first[name])) / (last.at - first.at));
}

const stat = (value, label) => h("div.card.stat", h("b", value), h("small", label));
const panel = (title, ...content) => h("div.card.scrolls", h("h3", title), content);

function chart() {
  const rates = samples.map((_, end) => rate("events", end, 1));
  const most = Math.max(1, ...rates);
  const bars = rates.map((value) => {
    const bar = h("span", { title: `${count(value)} a second` });
    bar.style.height = `${(100 * value) / most}%`;
    return bar;
  });
  return panel(`Events a second (peak ${count(Math.max(...rates))})`, h("div.chart", bars));
}

function lags(health) {
  if (!health.lags) return empty("The brokers do not answer.");
  const row = (lag) =>
    h("tr", h("td", lag.stage), h("td", lag.waiting ? `${count(lag.waiting)} ${lag.unit}` : "nothing"), h("td.number", lag.seconds ? `${lag.seconds} s` : ""));
  return table(["Stage", "Waiting", "#Oldest"], health.lags.map(row));
}

function rejects(health) {
  const lastAt = (cause) => health.latest_rejects.find((reject) => reject.cause === cause)?.origin ?? "";
  const rows = Object.entries(health.rejects)
    .sort((a, b) => b[1] - a[1])
    .map(([cause, number]) => h("tr", h("td", cause, h("small", lastAt(cause))), h("td.number", count(number))));
  return rows.length ? table(["Cause", "#Records"], rows) : empty("No record has been rejected.");
}

function inputCounts(health) {
  const row = (label, number) => h("tr", h("td", label), h("td.number", count(number)));
  return table(
    ["Input", "#Count"],
    [
      row("Events of other kinds, skipped", health.skipped),
      row("Events outside the window", health.expired),
      row("Events for unknown items", health.unknown_items),
      ...Object.entries(health.refused_requests).map(([status, number]) => row(`Requests refused with ${status}`, number)),
    ],
  );
}

function models(health) {
  const row = ({ name, kind, baskets, verdict, in_service }) =>
    h(
      "tr",
      h("td", name, in_service && h("span.chip.good", "In service")),
      h("td", kind),
      [count(baskets), count(verdict.baskets), verdict.score.toFixed(4), verdict.parent_score.toFixed(4)].map((text) => h("td.number", text)),
    );
  if (!health.models.length) return empty("No model has been trained yet. Lists come from the counts.");
  return table(["Model", "Kind", "#Baskets", "#Held out", "#Score", "#Previous score"], health.models.map(row));
}

export function show() {
  const health = samples.at(-1);
  if (!health) return;
  const timed = rate("freshness_count");
  byId("health").replaceChildren(
    h(
      "div.stats",
      stat(count(rate("events")), `events a second, ${count(health.events)} in all`),
      stat(count(rate("lists_written")), "lists changed a second"),
      stat(timed ? `${count((1000 * rate("freshness_seconds")) / timed)} ms` : "–", "until a change reaches its lists"),
      stat(count(health.products), `products, ${count(health.in_stock)} in stock`),
      stat(count(health.pairs), `pairs, in ${(health.state_bytes / 1e6).toFixed(1)} MB`),
    ),
    chart(),
    h("div.halves", panel("Lag", lags(health)), panel("Rejects", rejects(health))),
    panel("Signs of a broken producer", inputCounts(health)),
    panel("Models", models(health)),
  );
}

export async function poll() {
  for (;;) {
    const health = document.hidden && samples.length ? undefined : await get("status").catch(() => null);
    if (health) samples.push({ ...health, at: performance.now() });
    samples.splice(0, samples.length - KEPT);
    document.body.classList.toggle("away", health === null);
    byId("pulse-dot").classList.toggle("on", health !== null);
    byId("pulse").textContent = health === null ? "Server away" : `${count(rate("events"))} events a second`;
    if (!byId("view-health").hidden) show();
    await pause(POLL_MS);
  }
}
