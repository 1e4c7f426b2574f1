// What the browser keeps for the signed-in user across a reload: drafts, and answers that are queued.

let user = "";

export const rememberFor = (urn) => (user = urn);

export const forgetAll = () => attempt(() => localStorage.clear());

// A browser may refuse storage. The page then works without it.
function attempt(action) {
  try {
    return action();
  } catch {
    return null;
  }
}

export const recall = (key) => attempt(() => JSON.parse(localStorage.getItem(`${user} ${key}`)));

/** An empty value is forgotten. */
export const remember = (key, value) => attempt(() =>
  value ? localStorage.setItem(`${user} ${key}`, JSON.stringify(value)) : localStorage.removeItem(`${user} ${key}`));

/** Keeps what is typed into a control, and returns the function that empties it. */
export function keepDraft(key, control) {
  control.value = recall(key) ?? "";
  control.addEventListener("input", () => remember(key, control.value));
  return () => remember(key, (control.value = ""));
}
