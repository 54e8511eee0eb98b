// The page behind the dialogs: times in the reader's zone, long searches, selected rows, and reloading in place.

const FRAGMENT = "X-Reprieve-Dialog";
const JOBS_POLL = 1000;

// Fetch part of a page. Null means that no answer came, or that it came from a proxy or a login page.
export async function request(address, options = {}) {
  try {
    const response = await fetch(address, { ...options, headers: { [FRAGMENT]: "1", ...options.headers }, redirect: "manual" });
    if (response.type === "opaqueredirect") return { redirected: true };
    return response.headers.has(FRAGMENT) ? { status: response.status, headers: response.headers, text: await response.text() } : null;
  } catch {
    return null;
  }
}

export function fill(container, text) {
  container.innerHTML = text;
  localise(container);
}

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

// Rows join the last list if they have its columns.
function addRows(outcome, list) {
  const last = outcome.previousElementSibling?.querySelector("table");
  const table = list.querySelector("table");
  if (last && table && last.tHead.textContent === table.tHead.textContent) last.tBodies[0].append(...table.tBodies[0].rows);
  else outcome.before(list);
}

// `outcome` says either that the search goes on, or that it stopped short, with a link. A failure leaves the latter.
async function finishSearch(outcome) {
  const swapMessage = () => [...outcome.children].forEach((message) => (message.hidden = !message.hidden));
  const part = document.createElement("div");
  let latest = outcome;
  swapMessage();
  while (latest.dataset.resume) {
    const headers = { "X-Reprieve-Resume": latest.dataset.resume, "X-Reprieve-Shown": latest.dataset.shown };
    const answer = await request(outcome.dataset.address, { headers });
    if (!outcome.isConnected) return;
    fill(part, answer?.text ?? "");
    latest = part.querySelector("#outcome");
    if (!latest) return swapMessage();
    for (const list of part.querySelectorAll(".scroll")) addRows(outcome, list);
    showSelection();
  }
  outcome.replaceChildren(...latest.children);
  outcome.closest(".card").after(...part.querySelectorAll(".card ~ *"));
  const total = part.querySelector(".total:not(:has(a))");
  if (total) document.querySelector(".total").replaceWith(total);
}

const boxes = () => [...document.querySelectorAll("input[form=selection]")];

function showSelection() {
  const all = boxes();
  const chosen = all.filter((box) => box.checked).length;
  for (const count of document.querySelectorAll("[data-selected]")) count.textContent = `(${chosen})`;
  for (const box of document.querySelectorAll("[data-select-all]")) {
    box.hidden = !all.length;
    box.checked = chosen > 0 && chosen === all.length;
    box.indeterminate = chosen > 0 && chosen < all.length;
  }
}

let lastBox;
document.addEventListener("click", ({ target, shiftKey }) => {
  const all = boxes();
  if (target.matches("[data-select-all]")) {
    for (const box of all) box.checked = target.checked;
  } else if (all.includes(target)) {
    const ends = [all.indexOf(target), all.indexOf(shiftKey && lastBox?.isConnected ? lastBox : target)];
    for (const box of all.slice(Math.min(...ends), Math.max(...ends) + 1)) box.checked = target.checked;
    lastBox = target;
  } else return;
  showSelection();
});

// Keep the progress of jobs up to date. Only the figures are replaced, so the focus stays. When a job ends, reload.
async function followJobs(card) {
  const names = (root) => [...root.querySelectorAll("[data-job]")].map((job) => job.dataset.job).join();
  card.querySelector("[data-reload]").hidden = true;
  while (card.isConnected) {
    await new Promise((resume) => setTimeout(resume, JOBS_POLL));
    const answer = document.hidden || !card.isConnected ? null : await request(card.dataset.jobs);
    if (!card.isConnected || !answer?.status || answer.status >= 500) continue;
    const latest = document.createElement("div");
    fill(latest, answer.text);
    if (names(latest) === names(card)) {
      const parts = card.querySelectorAll(".progress > *");
      latest.querySelectorAll(".progress > *").forEach((part, index) => part.isEqualNode(parts[index]) || parts[index].replaceWith(part));
    } else if (!document.activeElement.matches("main input:not([type=checkbox]), main select")) await refresh();
  }
}

function start() {
  localise(document);
  document.querySelectorAll("[data-jobs]").forEach(followJobs);
  showSelection();
  for (const part of document.querySelectorAll("[data-later]")) {
    part.ariaBusy = "true";
    request(part.dataset.later).then((answer) => {
      part.ariaBusy = null;
      if (answer?.status === 200) fill(part, answer.text);
    });
  }
  return Promise.all([...document.querySelectorAll("[data-resume]")].map(finishSearch));
}

const rows = () => [...document.querySelectorAll("main [data-row]")];
let place = null;

// Note the row that an action starts from, for `refresh` to put the focus back on it, or on the one that follows it.
export function notePlace(source) {
  const row = (source.closest("#selection") ? boxes().find((box) => box.checked) : source)?.closest("[data-row]");
  if (source.closest("main")) place = row && { name: row.dataset.row, index: rows().indexOf(row) };
}

function restoreFocus(main) {
  const all = rows();
  const row = place && (all.find((each) => each.dataset.row === place.name) ?? all[Math.min(place.index, all.length - 1)]);
  (row?.querySelector(".act a") ?? main).focus({ preventScroll: true });
}

let refreshes = 0;

// Show the page as it is now, with the same scroll, selection and focus. Tell whether that could be done.
export async function refresh() {
  const number = ++refreshes;
  const text = await fetch(location.href, { redirect: "error" }).then((response) => response.text()).catch(() => "");
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (!fresh.querySelector("#notices")) return false;
  const notices = fresh.querySelector("#notices").children;
  if (number !== refreshes) return true;
  const main = document.querySelector("main");
  const hadFocus = document.activeElement.matches("body, main, main *, #notices *");
  const chosen = new Set(boxes().filter((box) => box.checked).map((box) => box.value));
  const scrolls = [...main.querySelectorAll(".scroll")].map((list) => [list.scrollLeft, list.scrollTop]);
  const top = scrollY;
  main.style.minHeight = `${main.offsetHeight}px`;
  main.replaceChildren(...fresh.querySelector("main").childNodes);
  document.querySelector("#notices").replaceChildren(...notices);
  const putBack = () => {
    for (const box of boxes()) box.checked ||= chosen.delete(box.value);
    showSelection();
    if (hadFocus && document.activeElement.matches("body, main")) restoreFocus(main);
  };
  main.querySelectorAll(".scroll").forEach((list, index) => list.scrollTo(...(scrolls[index] ?? [0, 0])));
  scrollTo(scrollX, top);
  putBack();
  start().then(() => {
    if (number !== refreshes) return;
    main.style.minHeight = "";
    putBack();
  });
  return true;
}

start();
document.querySelector(".tables [aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
