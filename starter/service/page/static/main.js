// Shows the view that the address names.

import { openSession, signInPath, signOut } from "./api.js";
import { el, put } from "./dom.js";
import { notice } from "./parts.js";

const main = document.getElementById("main");
const path = location.pathname;

const fail = (error) => put(main, notice("bad", error.message), el("p", {}, el("a", { href: "/" }, "All runs")));

function warnWhileSignedOut() {
  const link = el("a", { href: signInPath(), target: "_blank" }, "Sign in again in a new tab");
  const warning = el("p", { class: "notice warn signed-out", role: "alert", hidden: true },
    "You are signed out. ", link, ", and go on here. What you have typed is kept.");
  main.before(warning);
  document.addEventListener("session", ({ detail }) => (warning.hidden = !detail.isSignedOut));
}

async function show() {
  const session = await openSession();
  warnWhileSignedOut();
  const leave = document.getElementById("sign-out");
  document.getElementById("user").textContent = session.name;
  leave.hidden = session.via !== "browser";
  leave.addEventListener("click", () => signOut().catch(fail));
  for (const link of document.querySelectorAll("nav a")) {
    if (link.pathname === path) link.setAttribute("aria-current", "page");
  }
  if (path === "/") return (await import("./run-list.js")).showRuns(main);
  if (path === "/new") return (await import("./start-page.js")).showStartPage(main);
  return (await import("./run-page.js")).showRun(main, decodeURIComponent(path.slice("/runs/".length)));
}

show().catch(fail);
