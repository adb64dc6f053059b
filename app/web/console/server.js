// Talking to the server. Addresses are relative, so the console also works under a proxy's prefix.

import { byId, pause } from "./page.js";

let signingIn;

function signIn(problem) {
  const dialog = byId("sign-in");
  signingIn ??= new Promise((resume) => {
    byId("sign-in-problem").textContent = problem;
    dialog.oncancel = (event) => event.preventDefault();
    dialog.onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem("key", event.target.elements.key.value);
      dialog.close();
      signingIn = null;
      resume();
    };
    dialog.showModal();
  });
  return signingIn;
}

async function request(path, options) {
  for (;;) {
    const key = sessionStorage.getItem("key");
    const headers = { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) };
    const response = await fetch(path, { ...options, headers });
    if (response.status !== 401 && !(key && response.status === 403)) return response;
    if (key === sessionStorage.getItem("key")) await signIn(key ? "That is not the administration key." : "");
  }
}

export async function call(method, path, body) {
  const response = await request(path, { method, body: body && JSON.stringify(body) });
  const answer = await response.json();
  if (response.ok) return answer;
  throw Object.assign(new Error(answer.detail ?? answer.rejects[0].cause), { status: response.status });
}

export const get = (path) => call("GET", path);
export const productPath = (id) => `products/${encodeURIComponent(id)}`;

/** Calls back whenever a product's list may have changed, until the signal aborts. EventSource cannot send a key. */
export async function follow(id, signal, onChange) {
  while (!signal.aborted) {
    try {
      const response = await request(`changes?item_id=${encodeURIComponent(id)}`, { signal });
      const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
      onChange();
      for (let part; !(part = await reader.read()).done; ) if (part.value.includes("data:")) onChange();
    } catch {
      // The pulse in the corner says that the server is away.
    }
    await pause(2000);
  }
}
