// Keeps an open page true, and spares some clicks. Every page works without it.
const { root, title } = document.body.dataset;
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// The toast floats, so that it moves nothing.
function tell(text, label) {
  const toast = document.getElementById("toast");
  toast.replaceChildren(...(text ? [text] : []));
  if (label) toast.append(Object.assign(document.createElement("button"), { textContent: label, onclick: () => location.reload() }));
}

let ended = false;
let lost = false;

// ask returns the gateway's answer, or nothing if there is none to use.
async function ask(address, options) {
  if (ended) return;
  const response = await fetch(address, { ...options, headers: { "Fentaris-Script": "1" }, signal: AbortSignal.timeout(20_000) }).catch(() => {});
  if (response?.status === 401) {
    ended = true;
    for (const button of all("#queue button")) button.disabled = true;
    return tell("Your session has ended, so this page is no longer kept up to date.", "Sign in again");
  }
  if (!response || response.status >= 500) {
    lost = true;
    return tell("The gateway does not answer, so this page may be out of date. Trying again.");
  }
  if (lost) tell("");
  lost = false;
  return response;
}

async function load(address) {
  const response = await ask(address);
  const text = response?.ok && (await response.text().catch(() => {}));
  if (!text) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  enhance(page);
  showCount(Number(page.body.dataset.waiting));
  return page;
}

function enhance(page) {
  for (const element of all("[data-unneeded]", page)) element.hidden = true;
  for (const element of all("[data-scripted], [data-copy]", page)) element.hidden = false;
}

function showCount(waiting) {
  document.title = waiting ? `(${waiting}) ${title}` : title;
  for (const count of all("[data-count]")) Object.assign(count, { textContent: waiting, hidden: !waiting });
}

async function followCount() {
  while (!ended) {
    await pause(document.hidden ? 10_000 : 3000);
    const response = await ask(`${root}/waiting`);
    if (response?.ok) showCount(Number(await response.text().catch(() => 0)));
  }
}

// A call keeps its place and its height whatever becomes of it, and new ones come only at the end. So no button ever
// moves under a pointer.
async function updateQueue(queue) {
  const shown = all("article:not(:has([data-settled]))", queue).map((call) => call.dataset.call);
  const query = new URLSearchParams({ shown: shown.join(" ") });
  if ("alone" in queue.dataset) query.set("alone", "1");
  const page = await load(`${root}/approvals?${query}`);
  if (!page) return;
  // A page that shrinks at its end would scroll.
  const main = queue.closest("main");
  main.style.minHeight = `${main.getBoundingClientRect().height}px`;
  for (const call of all("#queue article", page)) {
    const old = document.getElementById(call.id)?.querySelector("footer");
    const fresh = call.querySelector("footer");
    if (!old) {
      queue.append(call);
    } else if (old.dataset.state !== fresh.dataset.state) {
      const focused = old.contains(document.activeElement);
      fresh.style.height = `${old.getBoundingClientRect().height}px`;
      old.replaceWith(fresh);
      if (focused) fresh.focus({ preventScroll: true });
    } else {
      old.querySelector("[data-expiry]")?.replaceChildren(fresh.querySelector("[data-expiry]").textContent);
    }
  }
  const [rest, freshRest] = [document, page].map((within) => within.getElementById("rest"));
  if (!("alone" in queue.dataset) && rest.textContent !== freshRest.textContent) rest.replaceWith(freshRest);
}

async function followQueue(queue) {
  // One at a time, or an old answer could overtake a new one.
  let last = Promise.resolve();
  const update = () => (last = last.catch(() => {}).then(() => updateQueue(queue)));
  queue.addEventListener("submit", async (event) => {
    event.preventDefault();
    const form = event.target;
    const body = new URLSearchParams(new FormData(form, event.submitter));
    form.closest("footer").focus({ preventScroll: true });
    for (const button of all("button", form)) button.disabled = true;
    const response = await ask(form.action, { method: "POST", body });
    if (response?.status === 403) tell("Nothing was decided, since this page is from an earlier session.", "Open it again");
    else if (response) tell(await response.text());
    await update();
    for (const button of all("button", form)) button.disabled = ended;
  });
  document.addEventListener("visibilitychange", update);
  while (!ended) {
    await pause(document.hidden ? 10_000 : 1500);
    await update();
  }
}

// A part with data-refresh is drawn again for as long as it says so, unless someone is using it: "often", or "soon" while it
// awaits something, which after a minute counts as often.
async function refresh(id) {
  const part = () => document.getElementById(id);
  const output = () => part().querySelector(".output");
  const inUse = () =>
    part().matches(":has([open], :focus:not(.output), .plot:hover)") || output()?.scrollTop < -4 || (!getSelection().isCollapsed && part().contains(getSelection().anchorNode));
  for (let turn = 0; part().dataset.refresh && !ended; turn++) {
    await pause(part().dataset.refresh === "soon" && turn < 60 ? 1000 : 5000);
    const fresh = !document.hidden && !inUse() && (await load(location.href))?.getElementById(id);
    if (!fresh || inUse() || fresh.outerHTML === part().outerHTML) continue;
    const focused = output()?.matches(":focus");
    part().replaceWith(fresh);
    if (focused) output()?.focus({ preventScroll: true });
  }
}

// A search of a long audit log comes in parts, which are put together until they fill a page.
async function searchOn() {
  const entries = () => document.getElementById("entries");
  for (let link; (link = document.querySelector("[data-go-on]")) && all("tbody tr", entries()).length < 50; ) {
    link.textContent = "Searching…";
    const fresh = (await load(link.href))?.getElementById("entries");
    if (!fresh) return void (link.textContent = "Search on");
    const [table, found] = [entries().querySelector("table"), fresh.querySelector("table")];
    const back = `[rel=${link.rel === "next" ? "prev" : "next"}]`;
    const [own, theirs] = [entries().querySelector(back), fresh.querySelector(back)];
    if (link.rel === "prev" && !fresh.querySelector("[rel=prev]")) return location.replace(link.href);
    if (own) theirs?.replaceWith(own);
    else theirs?.remove();
    if (table) {
      table.tBodies[0][link.rel === "next" ? "append" : "prepend"](...(found?.tBodies[0].rows ?? []));
      for (const other of all("table, .empty", fresh)) other.remove();
      fresh.prepend(table);
    } else if (!own) {
      fresh.querySelector(".empty h2")?.replaceChildren("Nothing matches");
    }
    if (found) document.getElementById("doubts").replaceChildren();
    entries().replaceWith(fresh);
  }
}

document.addEventListener("click", async ({ target }) => {
  if (!target.matches("[data-copy]")) return;
  const text = target.parentElement.querySelector("pre");
  try {
    await navigator.clipboard.writeText(text.textContent);
    target.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(text); // Only a secure page has a clipboard.
    target.textContent = "Selected";
  }
  await pause(1500);
  target.textContent = "Copy";
});

document.addEventListener("change", ({ target }) => target.matches("[data-submit]") && target.form.requestSubmit());

// The second half of a double click would send a form again.
document.addEventListener("submit", (event) => {
  const form = event.target;
  if (event.defaultPrevented || form.method !== "post") return;
  if (form.ariaBusy) event.preventDefault();
  form.ariaBusy = "true";
  setTimeout(() => (form.ariaBusy = null), 15_000);
});

// A page that the browser has kept whole may be from a session that has ended.
addEventListener("pagehide", ({ persisted }) => (document.body.hidden = persisted));
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());

enhance(document);
const queue = document.getElementById("queue");
if (queue) followQueue(queue);
else followCount();
for (const part of all("[data-refresh]")) refresh(part.id);
searchOn();
