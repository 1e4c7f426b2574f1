// Swaps a personal token for a session cookie. The token is kept nowhere.

const fault = document.getElementById("fault");

/** Only a page of this service, whatever the link that led here says. */
function destination() {
  const next = new URLSearchParams(location.search).get("next") ?? "";
  return /^\/(new|runs\/[\w.-]+)$/.test(next) ? next : "/";
}

document.querySelector("form").addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const response = await fetch("/api/session", {
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ token: document.getElementById("token").value }),
    });
    if (response.ok) return location.replace(destination());
    fault.textContent = response.status === 401 ? "That token is unknown, expired or revoked." : (await response.json()).error;
  } catch {
    fault.textContent = "The service cannot be reached. Try again.";
  }
  fault.hidden = false;
});
