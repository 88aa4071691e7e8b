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

// False if it has to wait, because it would cut into the selection.
function redraw(id, html) {
  const region = document.getElementById(id);
  const fresh = region.cloneNode();
  fresh.append(parse(html));
  const changes = [...differences(region, fresh)];
  const selection = getSelection();
  const isSelected = ([old]) => old.textContent && selection.containsNode(old, true);
  if (!selection.isCollapsed && changes.some(isSelected)) return false;
  for (const [old, replacement] of changes) old.replaceWith(replacement);
  return true;
}

// What is above the reader may grow, as when the consensus arrives. Not every browser makes up for that itself.
function holdingStill(change) {
  const before = scrollY > 0 ? [...landmarks()].filter(([, box]) => box.bottom > 0 && box.top < innerHeight) : [];
  const result = change();
  const after = landmarks();
  const shifts = before.filter(([name]) => after.has(name)).map(([name, box]) => after.get(name).top - box.top);
  // The median, since one row of the list may have moved far on its own.
  if (shifts.length) scrollBy(0, shifts.sort((a, b) => a - b)[shifts.length >> 1]);
  return result;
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
  notice.textContent = text;
}

// True once there is nothing more to wait for.
async function refresh() {
  const known = Number(body.dataset.turn);
  const response = await fetch(`${location.pathname}?after=${known}`);
  const page = await response.json();
  if (!response.ok) return complain(page.message);
  if (page.turn < known) return location.reload(); // the file was restored from an older copy
  if (notice.className === "trouble") notice.replaceChildren();
  const drawn = holdingStill(() => {
    turns.append(parse(page.turns));
    return Object.entries(page.regions).map(([id, html]) => redraw(id, html));
  });
  body.dataset.turn = page.turn;
  if (page.turn > known) announce(known + 1);
  return page.is_final && drawn.every(Boolean);
}

async function keepCurrent() {
  const began = performance.now();
  const isDone =
    !document.hidden && (await refresh().catch(() => complain("Not live: `agent-chorus view` has stopped.")));
  // A large store is asked less often, so that a page left open never keeps a core busy.
  if (!isDone) setTimeout(keepCurrent, Math.max(1000, 5 * (performance.now() - began)));
}

localise(document);
if (!("final" in body.dataset)) setTimeout(keepCurrent, 1000);
