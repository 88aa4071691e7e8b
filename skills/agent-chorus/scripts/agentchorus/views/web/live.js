// Keeps a page current without moving what the reader is looking at, or dropping what they have selected.
// It asks once a second rather than holding a stream open: a browser allows one host only six connections.
"use strict";

const body = document.body;
const turns = document.getElementById("turns");
const notice = body.appendChild(document.createElement("p"));
notice.id = "notice";
notice.setAttribute("role", "status");

const STOPPED = "Not live: `agent-chorus view` has stopped.\nRun it again, and open the new address that it prints.";
const RESTARTED = "Not live: `agent-chorus view` was restarted.\nOpen the new address that it printed.";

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

// What makes a node the same one in the next drawing.
function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.id || node.getAttribute("href") || node.classList[0]}`;
}

// Makes `old` the same as `fresh`, and keeps each node that is in both: a selection, the focus and an opened fold
// all belong to a node.
function update(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (!(old instanceof Element)) return void (old.data = fresh.data);
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    if (name === "open") continue;
    if (fresh.hasAttribute(name)) old.setAttribute(name, fresh.getAttribute(name));
    else old.removeAttribute(name);
  }
  const unused = new Map();
  for (const child of old.childNodes) {
    if (!unused.has(keyOf(child))) unused.set(keyOf(child), []);
    unused.get(keyOf(child)).push(child);
  }
  const pairs = [...fresh.childNodes].map((child) => [unused.get(keyOf(child))?.shift(), child]);
  for (const child of [...unused.values()].flat()) child.remove();
  let next = old.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) update(kept, child);
    if (kept === next) next = next.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

const drawn = new Map();

function redraw(id, html) {
  if (drawn.get(id) === html) return;
  drawn.set(id, html);
  const region = document.getElementById(id);
  const fresh = region.cloneNode();
  fresh.append(parse(html));
  update(region, fresh);
}

// What is above the reader may grow, as when a dissent arrives. Not every browser makes up for that itself.
function holdingStill(change) {
  const before = scrollY > 0 ? [...landmarks()].filter(([, box]) => box.bottom > 0 && box.top < innerHeight) : [];
  const focused = document.activeElement.closest("a.row")?.href;
  change();
  const after = landmarks();
  const shifts = before.filter(([name]) => after.has(name)).map(([name, box]) => after.get(name).top - box.top);
  // The median, since one row of the list may have moved far on its own.
  if (shifts.length) scrollBy(0, shifts.sort((a, b) => a - b)[shifts.length >> 1]);
  // A row loses the focus when it moves, as from the open ones to the closed.
  if (focused) [...document.links].find((link) => link.href === focused)?.focus({ preventScroll: true });
}

function landmarks() {
  const elements = [...document.querySelectorAll(".turn, .row, .finding, .round, #outcome .prose > *")];
  return new Map(elements.map((element) => [element.href ?? element, element.getBoundingClientRect()]));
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
  // Each start makes a new token, which this page cannot know.
  if (response.status === 403) return complain(RESTARTED);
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
  const news = turns.querySelector(`#turn-${known + 1}:not(.folded), #turn-${known + 1} ~ :not(.folded)`);
  if (news && !isRestored) announce(news.id.replace("turn-", ""));
  // A large store is asked less often, so that a page left open never keeps a core busy. The server's own CPU time
  // sets that pace: the time that a request took would include any for which the server was suspended.
  pause = Math.max(page.is_final ? 2000 : 1000, 5000 * page.cpu_seconds);
}

async function keepCurrent() {
  // The request is left waiting, so that it is answered the moment the server can.
  const alarm = setTimeout(complain, 2000 + pause, "Not live: `agent-chorus view` is not answering.");
  if (!document.hidden) await refresh().catch(() => complain(STOPPED));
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
