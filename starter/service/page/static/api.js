// All that the page asks of the service.

import { forgetAll, rememberFor } from "./memory.js";

let reader;

export const runPath = (runId) => `/api/runs/${encodeURIComponent(runId)}`;

export const signInPath = () => `/sign-in?next=${encodeURIComponent(location.pathname)}`;

async function request(method, path, body, csrfToken = "") {
  const response = await fetch(path, {
    method,
    headers: { Accept: "application/json", "Content-Type": "application/json", "X-CSRF-Token": csrfToken },
    body: body && JSON.stringify(body),
  }).catch(() => {
    throw new Error("The service cannot be reached.");
  });
  const isSignedOut = response.status === 401;
  // A page that is in use stays, and with it whatever was typed there.
  if (isSignedOut && !reader) location.assign(signInPath());
  document.dispatchEvent(new CustomEvent("session", { detail: { isSignedOut } }));
  if (isSignedOut) throw new Error("You are signed out. Sign in, and then try again here.");
  const answer = await response.json().catch(() => null);
  if (!response.ok) throw new Error(answer?.error ?? `The service answered ${response.status}.`);
  return answer;
}

export const get = (path, query) => request("GET", query ? `${path}?${new URLSearchParams(query)}` : path);

export async function openSession() {
  reader = await get("/api/session");
  rememberFor(reader.user);
  return reader;
}

function requireReader(user) {
  if (user === reader.user) return;
  throw new Error("Somebody else has signed in with this browser. Sign in again, or reload to go on as them.");
}

/** A run as it is for the reader, and never as it is for whoever has signed in since. */
export async function loadRun(runId) {
  const run = await get(`/page/runs/${encodeURIComponent(runId)}`);
  if (run.actions?.reader) requireReader(run.actions.reader);
  return run;
}

/** Another tab may have signed in since this one opened, so each write asks for the session's token. */
export async function post(path, body) {
  const now = await get("/api/session");
  requireReader(now.user);
  return request("POST", path, body, now.csrf_token);
}

export async function signOut() {
  await request("DELETE", "/api/session", undefined, (await get("/api/session")).csrf_token);
  forgetAll();
  location.assign("/sign-in");
}

export const startRun = (kind, body) => post(`/api/runs/${kind}`, body);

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
