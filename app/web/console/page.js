// Building blocks. Text always goes in as text nodes, so a title can never become markup.

export const byId = (id) => document.getElementById(id);

/** `tag` may have classes, as in "span.chip.new". A plain object among the parts gives properties. */
export function h(tag, ...parts) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const part of parts.flat(2)) {
    if (part?.constructor === Object) Object.assign(element, part);
    else if (part || part === 0) element.append(part);
  }
  return element;
}

export function table(headings, rows) {
  const heading = (text) => (text.startsWith("#") ? h("th.number", text.slice(1)) : h("th", text));
  return h("table", h("thead", h("tr", headings.map(heading))), h("tbody", rows));
}

export const count = (number) => Math.round(number).toLocaleString("en");
export const empty = (text) => h("div.empty", text);
export const linkTo = (id) => `#lists/${encodeURIComponent(id)}`;

/** A tile with a type's initials, in a colour of its own. */
export function tile(type) {
  const initials = (type.match(/[\p{L}\p{N}]+/gu) ?? []).slice(0, 2).map((word) => [...word][0]);
  const element = h("span.tile", { ariaHidden: "true" }, initials.join("").toUpperCase());
  element.style.setProperty("--hue", [...type].reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 7));
  return element;
}

let toastTimer;

export function toast(text, undo) {
  const box = byId("toast");
  const undoAndHide = attempt(async () => {
    box.hidden = true;
    await undo();
  });
  box.replaceChildren(h("span", text), ...(undo ? [h("button", { onclick: undoAndHide }, "Undo")] : []));
  box.hidden = false;
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => (box.hidden = true), 6000);
}

/** A handler whose failure is shown. */
export function attempt(action) {
  return async (...given) => {
    try {
      await action(...given);
    } catch (error) {
      toast(error.message);
    }
  };
}

/** Runs one at a time, and once more if it was asked for meanwhile, so that an old answer never lands last. */
export function latest(action, restMs = 0) {
  let isRunning = false;
  let isWanted = false;
  return attempt(async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await action();
        await pause(restMs);
      }
    } finally {
      isRunning = false;
    }
  });
}

export const pause = (ms) => new Promise((resume) => setTimeout(resume, ms));
