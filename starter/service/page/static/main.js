// Shows the view that the address names.

import { openSession, signOut } from "./api.js";
import { el, put } from "./dom.js";
import { notice } from "./parts.js";

const main = document.getElementById("main");
const path = location.pathname;

const fail = (error) => put(main, notice("bad", error.message), el("p", {}, el("a", { href: "/" }, "All runs")));

async function show() {
  const session = await openSession();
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
