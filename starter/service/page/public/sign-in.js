// Swaps a personal token for a session cookie. The token is kept nowhere.

const fault = document.getElementById("fault");

/** Only a page of this service, whatever the link that led here says. */
function destination() {
  const next = new URLSearchParams(location.search).get("next") ?? "";
  return /^\/(new|runs\/[\w.-]+)$/.test(next) ? next : "/";
}

async function signIn(body, refusal) {
  try {
    const response = await fetch("/api/session", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify(body),
    });
    if (response.ok) return location.replace(destination());
    fault.textContent = response.status === 401 ? refusal : (await response.json()).error;
  } catch {
    fault.textContent = "The service cannot be reached. Try again.";
  }
  fault.hidden = false;
}

/** The local stack's links hold a code after the #, which a browser sends to no server by itself. */
function followLink() {
  const code = new URLSearchParams(location.hash.slice(1)).get("code");
  if (!code) return;
  history.replaceState(null, "", location.pathname + location.search);
  signIn({ token: code, is_code: true }, "That link was used, or has expired. “tidegate dev up” prints a new one.");
}

document.querySelector("form").addEventListener("submit", (event) => {
  event.preventDefault();
  signIn({ token: document.getElementById("token").value }, "That token is unknown, expired or revoked.");
});
addEventListener("hashchange", followLink);
followLink();
