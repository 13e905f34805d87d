// Asks the daemon. Every path is relative, so a proxy may serve the page under any prefix.

const PATIENCE = 30_000; // milliseconds

async function ask(path, query, options) {
  // Not from location.href: fetch refuses an address with a password in it.
  const url = new URL(path, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  try {
    return await fetch(url, { cache: "no-store", signal: AbortSignal.timeout(PATIENCE), ...options });
  } catch {
    throw new Error("Sentinel cannot be reached");
  }
}

async function answerOf(response) {
  if (response.ok) return response.json();
  const said = await response.json().catch(() => ({}));
  throw Object.assign(new Error(said.error ?? `the answer had the status ${response.status}`), { status: response.status });
}

export async function get(path, query = {}) {
  return answerOf(await ask(path, query));
}

export async function post(path, body) {
  const headers = { "Content-Type": "application/json" };
  return answerOf(await ask(path, {}, { method: "POST", headers, body: JSON.stringify(body) }));
}

/** Why Sentinel cannot score at the moment, or null. */
export async function whyNotReady() {
  const response = await ask("readyz", {});
  const text = await response.text();
  return response.status === 503 ? text.trim() : null;
}

/** The shell-style pattern for names that hold `text` in either case. Text with a `*` is a pattern already. */
export function patternFor(text) {
  if (text.includes("*")) return text;
  const either = (char) => [char.toLowerCase(), char.toUpperCase()].filter((one) => [...one].length === 1).join("");
  return `*${[...text].map((char) => (/[\p{L}?[]/u.test(char) ? `[${char}${either(char)}]` : char)).join("")}*`;
}
