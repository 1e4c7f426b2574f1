// All that the page asks of the service.

let csrfToken = "";

const runPath = (runId) => `/api/runs/${encodeURIComponent(runId)}`;

async function request(method, path, body) {
  const response = await fetch(path, {
    method,
    headers: { Accept: "application/json", "Content-Type": "application/json", "X-CSRF-Token": csrfToken },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  if (response.status === 401) location.assign(`/sign-in?next=${encodeURIComponent(location.pathname)}`);
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.error ?? `The service answered ${response.status}.`);
  return answer;
}

export const get = (path, query) => request("GET", query ? `${path}?${new URLSearchParams(query)}` : path);

export async function openSession() {
  const session = await get("/api/session");
  csrfToken = session.csrf_token;
  return session;
}

export async function signOut() {
  await request("DELETE", "/api/session");
  location.assign("/sign-in");
}

export const startRun = (kind, body) => request("POST", `/api/runs/${kind}`, body);

/** The verdict, or null while no worker has judged it. */
export async function decide(runId, action, digest, comment) {
  const answer = await request("POST", `${runPath(runId)}/${action}`, { plan_digest: digest, comment });
  return answer.result === "queued" ? null : answer;
}

/** A `fill` of null removes the column downstream. */
export const choose = (runId, column, fill) => request("POST", `${runPath(runId)}/choose`, { column, fill });

/** Listens only while the tab is in view, since a browser allows a site few connections. */
export function follow(runId, onEvent) {
  let stream;
  function listen() {
    stream?.close();
    if (document.hidden) return;
    stream = new EventSource(`${runPath(runId)}/events`);
    stream.addEventListener("message", onEvent);
    stream.addEventListener("end", () => {
      stream.close();
      onEvent();
    });
  }
  document.addEventListener("visibilitychange", listen);
  listen();
}
