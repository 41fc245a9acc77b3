import { byId } from "./dom.js";

const KEY = "retr-api-key";
let askingForKey;

export async function call(path, body, signal) {
  const key = sessionStorage.getItem(KEY);
  const response = await fetch(path, {
    method: body ? "POST" : "GET",
    headers: { "Content-Type": "application/json", ...(key && { Authorization: `Bearer ${key}` }) },
    body: body && JSON.stringify(body),
    signal,
  }).catch((error) => {
    throw signal?.aborted ? error : new Error("The server does not answer.");
  });
  if (response.status === 401) {
    await (askingForKey ??= askForKey());
    return call(path, body, signal);
  }
  if (response.ok) return JSON.parse(await response.text(), keepLongNumbers);
  const isJson = response.headers.get("Content-Type") === "application/json";
  throw new Error(isJson ? (await response.json()).detail : response.statusText);
}

// A JavaScript number would round a 64-bit id.
const keepLongNumbers = (name, value, context) =>
  Number.isInteger(value) && !Number.isSafeInteger(value) ? (context?.source ?? value) : value;

async function askForKey() {
  byId("key").value = "";
  byId("locked").showModal();
  await new Promise((resolve) => byId("locked").addEventListener("close", resolve, { once: true }));
  sessionStorage.setItem(KEY, byId("key").value.replace(/[^!-~]/g, ""));
  askingForKey = undefined;
}

export function report(error) {
  byId("problem").textContent = error?.message ?? "";
  byId("problem").hidden = !error;
}

/** Runs `work(signal, ...values)` when the values change. It abandons the run before, whose answer may come later. */
export function whenChanged(work) {
  let controller, last;
  return async (...values) => {
    if (last === JSON.stringify(values)) return;
    last = JSON.stringify(values);
    controller?.abort();
    const { signal } = (controller = new AbortController());
    try {
      await work(signal, ...values);
    } catch (error) {
      if (signal.aborted) return;
      last = undefined;
      report(error);
    }
  };
}
