// Keeps a page current without moving what the reader is looking at, or dropping what they have selected.
// It asks once a second rather than holding a stream open: a browser allows one host only six connections.
"use strict";

const body = document.body;
const turns = document.getElementById("turns");
const notice = body.appendChild(document.createElement("p"));
notice.id = "notice";
notice.setAttribute("role", "status");

const clock = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

function localise(root) {
  for (const time of root.querySelectorAll("time")) {
    const date = new Date(time.dateTime);
    if (!isNaN(date)) time.textContent = clock.format(date);
  }
  return root;
}

function parse(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return localise(template.content);
}

// The smallest replacements that turn `old` into `fresh`.
function* differences(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  const count = old.childNodes.length;
  if (count && count === fresh.childNodes.length && old.cloneNode().isEqualNode(fresh.cloneNode())) {
    for (let index = 0; index < count; index++) yield* differences(old.childNodes[index], fresh.childNodes[index]);
  } else {
    yield [old, fresh];
  }
}

// A change that would cut into the selection waits for a later round.
function redraw(id, html) {
  const region = document.getElementById(id);
  const fresh = region.cloneNode();
  fresh.append(parse(html));
  const changes = [...differences(region, fresh)];
  const selection = getSelection();
  const isSelected = ([old]) => old.textContent && selection.containsNode(old, true);
  if (!selection.isCollapsed && changes.some(isSelected)) return;
  for (const [old, replacement] of changes) old.replaceWith(replacement);
}

// What is above the reader may grow, as when the consensus arrives. Not every browser makes up for that itself.
function holdingStill(change) {
  const before = scrollY > 0 ? [...landmarks()].filter(([, box]) => box.bottom > 0 && box.top < innerHeight) : [];
  change();
  const after = landmarks();
  const shifts = before.filter(([name]) => after.has(name)).map(([name, box]) => after.get(name).top - box.top);
  // The median, since one row of the list may have moved far on its own.
  if (shifts.length) scrollBy(0, shifts.sort((a, b) => a - b)[shifts.length >> 1]);
}

function landmarks() {
  const elements = [...document.querySelectorAll(".turn, .row")];
  return new Map(elements.map((element) => [element.id || element.href, element.getBoundingClientRect()]));
}

function announce(turn) {
  const link = document.createElement("a");
  link.href = `#turn-${turn}`;
  link.textContent = `Turn ${turn} has arrived ↓`;
  notice.className = "news";
  notice.replaceChildren(link);
  const watcher = new IntersectionObserver((entries) => {
    if (!entries.some((entry) => entry.isIntersecting)) return;
    link.remove();
    watcher.disconnect();
  });
  watcher.observe(document.getElementById(`turn-${turn}`));
}

function complain(text) {
  notice.className = "trouble";
  if (notice.textContent !== text) notice.textContent = text;
}

let pause = 1000;

async function refresh() {
  const known = Number(body.dataset.turn);
  const response = await fetch(`${location.pathname}?after=${known}&digest=${body.dataset.digest}`);
  const page = await response.json();
  if (!response.ok) return complain(page.notice);
  // This page was a refusal, and the file has been repaired.
  if (!Object.keys(page.regions).every((id) => document.getElementById(id))) return location.reload();
  const isRestored = page.after < known; // the file no longer begins with the turns that are shown
  if (notice.className === "trouble" || isRestored) notice.replaceChildren();
  holdingStill(() => {
    if (isRestored) turns.replaceChildren();
    turns.append(parse(page.turns));
    for (const [id, html] of Object.entries(page.regions)) redraw(id, html);
  });
  document.title = page.title;
  Object.assign(body.dataset, { turn: page.turn, digest: page.digest });
  if (page.turn > known && !isRestored) announce(known + 1);
  // A large store is asked less often, so that a page left open never keeps a core busy. The server's own CPU time
  // sets that pace: the time that a request took would include any for which the server was suspended.
  pause = Math.max(page.is_final ? 2000 : 1000, 5000 * page.cpu_seconds);
}

async function keepCurrent() {
  // The request is left waiting, so that it is answered the moment the server can.
  const alarm = setTimeout(complain, 2000 + pause, "Not live: `agent-chorus view` is not answering.");
  if (!document.hidden) await refresh().catch(() => complain("Not live: `agent-chorus view` has stopped."));
  clearTimeout(alarm);
  setTimeout(keepCurrent, pause);
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches(".copy button")) return;
  const code = target.parentNode.querySelector("code");
  getSelection().selectAllChildren(code); // it shows what was copied, and serves where the clipboard is refused
  await navigator.clipboard?.writeText(code.textContent).catch(() => {});
});

localise(document);
setTimeout(keepCurrent, pause);
