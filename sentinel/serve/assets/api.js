// Asks the daemon. Every path is relative, so a proxy may serve the page under any prefix.

const PATIENCE = 30_000; // milliseconds
const LONGEST_HALT = 10; // seconds for which ingest may stand still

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
  for (const response of await Promise.all([ask("healthz", { within: LONGEST_HALT }), ask("readyz", {})])) {
    const text = await response.text();
    if (response.status === 503) return text.trim();
  }
  return null;
}
