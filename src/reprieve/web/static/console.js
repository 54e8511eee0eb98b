// Every link and form works without this script. It keeps questions in a dialog, carries long searches on, and shows
// times in the reader's zone.
"use strict";

const dialog = document.querySelector("dialog");
const headers = { "X-Reprieve-Dialog": "1" };

function localise(root) {
  for (const time of root.querySelectorAll("time[data-show]")) {
    const { show } = time.dataset;
    const style = { dateStyle: "medium", timeStyle: show === "day" ? undefined : "short" };
    const text = new Date(time.dateTime).toLocaleString(document.documentElement.lang, style);
    time[show === "title" ? "title" : "textContent"] = text;
  }
  for (const input of root.querySelectorAll("[data-zone]")) {
    input.value = Intl.DateTimeFormat().resolvedOptions().timeZone;
  }
}

async function fill(container, response) {
  container.innerHTML = await response.text();
  localise(container);
}

// `fallback` does the same without the script, so that the browser itself explains a lost connection or a login page.
async function ask(source, address, options, fallback) {
  if (source.ariaBusy) return;
  source.ariaBusy = "true";
  const response = await fetch(address, { headers, redirect: "error", ...options }).catch(() => null);
  if (response?.status === 204) {
    const next = new URL(response.headers.get("Location"), location);
    return next.href === location.href.split("#")[0] ? location.reload() : location.assign(next);
  }
  source.ariaBusy = null;
  if (!response?.headers.get("Content-Type")?.startsWith("text/html")) return fallback();
  await fill(dialog, response);
  if (!dialog.open) dialog.showModal();
  (dialog.querySelector("[autofocus]") ?? dialog.querySelector("[data-cancel]"))?.focus();
}

// Rows join the last table if they have its columns.
function addRows(outcome, list) {
  const last = outcome.previousElementSibling.querySelector("table");
  const table = list.querySelector("table");
  if (last?.tHead.isEqualNode(table.tHead)) last.tBodies[0].append(...table.tBodies[0].rows);
  else outcome.before(list);
}

// `outcome` says either that the search goes on, or that it stopped short, with a link. A failure leaves the latter.
async function finishSearch(outcome) {
  const swapMessage = () => [...outcome.children].forEach((message) => (message.hidden = !message.hidden));
  const part = document.createElement("div");
  let latest = outcome;
  swapMessage();
  try {
    while (latest.dataset.resume) {
      const place = { "X-Reprieve-Resume": latest.dataset.resume, "X-Reprieve-Shown": latest.dataset.shown };
      await fill(part, await fetch(location.href, { headers: { ...headers, ...place }, redirect: "error" }));
      latest = part.querySelector("#outcome");
      if (!latest) return swapMessage();
      for (const list of part.querySelectorAll(".scroll")) addRows(outcome, list);
    }
  } catch {
    return swapMessage();
  }
  outcome.replaceChildren(...latest.children);
  outcome.parentElement.after(...part.querySelectorAll(".card ~ *"));
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  if (link.matches("[data-dialog]")) ask(link, link.href, {}, () => location.assign(link.href));
  else if (link.matches("dialog [data-cancel]")) dialog.close();
  else if (link.matches("[data-dismiss]")) link.closest(".toast").remove();
  else return;
  event.preventDefault();
});

document.addEventListener("submit", (event) => {
  const form = event.target;
  if (form.method !== "post") return;
  event.preventDefault();
  // Enter in a field submits a form even when it offers no button.
  if (!form.querySelector("button")) return;
  ask(form, form.action, { method: "POST", body: new URLSearchParams(new FormData(form)) }, () => form.submit());
});

document.addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  if (event.key === "/" && search && !dialog.open && !event.target.matches("input, select")) {
    event.preventDefault();
    search.focus();
  }
});

localise(document);
document.querySelector(".tables [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
// One Tab then reaches Undo. Focusing that itself would let a space, meant to scroll, press it.
document.querySelector(".toast")?.focus({ preventScroll: true });
document.querySelectorAll("[data-resume]").forEach(finishSearch);
for (const part of document.querySelectorAll("[data-later]")) {
  part.ariaBusy = "true";
  fetch(part.dataset.later, { headers, redirect: "error" })
    .then((response) => response.ok && fill(part, response))
    .finally(() => (part.ariaBusy = null));
}
