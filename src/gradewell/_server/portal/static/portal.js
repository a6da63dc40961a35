// What any page can ask for with an attribute.
//   data-confirm="Sure?"   on a form or its button: ask before sending
//   data-busy="Working…"   on a button: its label while the form is under way
//   data-auto-submit       on a form or a control: send at each change of a choice
//   data-live id="…"       on an element: fetch it again until it comes back without the attribute
//   data-key="j"           on a link or a button: press it with that key
//   data-keep-ticks        on a form: its checkboxes stay ticked from one page of a list to the next
// What is typed into a form is kept without asking.

const LIVE_MILLISECONDS = 1000;

const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const recall = (key) => JSON.parse(sessionStorage.getItem(key));
const posts = (form) => form?.getAttribute("method") === "post";
// A search or a filter is in the page's address already.
const isKept = (form) => posts(form) || form?.matches(":not([role=search], [data-auto-submit], [data-keep-ticks])");
const cameFrom = document.referrer && new URL(document.referrer).pathname;

function remember(key, value) {
  try {
    sessionStorage.setItem(key, JSON.stringify(value));
  } catch {
    sessionStorage.clear(); // it is full, of earlier pages' text
    sessionStorage.setItem(key, JSON.stringify(value));
  }
}

// What one key's holder typed is not for the next to sign in here.
const { caller } = document.body.dataset;
if (caller !== undefined) {
  if (recall("caller") !== caller) sessionStorage.clear();
  remember("caller", caller);
}

// Sending. No button is ever locked, since the server carries out a form only once.

let showIdle = () => {};

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (question && !confirm(question)) return event.preventDefault();
  if (form.matches("[action='/sign-out']")) return sessionStorage.clear();
  if (posts(form)) keepTyped();
  if (posts(form) || !button) keepPlace(form, button);
  showIdle();
  if (!button?.dataset.busy) return;
  const label = [...button.childNodes];
  [button.ariaBusy, button.textContent] = ["true", button.dataset.busy];
  showIdle = () => {
    button.ariaBusy = null;
    button.replaceChildren(...label);
  };
});

// Some browsers bring a page back from memory though it says no-store, even after Sign out.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
window.navigation?.addEventListener("navigateerror", () => showIdle()); // the browser's Stop

// The second half of a double click may land on the next page, which its user has not seen.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && posts(event.target.closest("button, a.button")?.closest("form"))) event.preventDefault();
});

document.addEventListener("change", ({ target }) => {
  const isChoice = target.matches("select, [type=checkbox], [type=radio], [type=file]");
  if (isChoice && target.closest("[data-auto-submit]")) target.form.requestSubmit();
});

// Typed text. It belongs to one entry of the tab's history, so a page that is opened afresh is empty.

const address = location.pathname + location.search;
const [lastAddress, lastEntry] = recall("last") ?? [];
const isBackFromSignIn = cameFrom === "/sign-in" && lastAddress === address;
const entry = history.state?.entry ?? (isBackFromSignIn ? lastEntry : `typed ${Math.random()}`);

function markEntry() {
  if (!history.state) history.replaceState({ entry }, "");
  if (location.pathname !== "/sign-in") remember("last", [address, entry]);
}

const isTick = (field) => field.type === "checkbox" || field.type === "radio";
const stateOf = (field) => (isTick(field) ? field.checked : field.value);

function isEdited(field) {
  if (isTick(field)) return field.checked !== field.defaultChecked;
  if (!field.options) return field.value !== field.defaultValue;
  return field.selectedIndex !== Math.max([...field.options].findIndex((each) => each.defaultSelected), 0);
}

// The fields that are kept, each under a name that it has again after a reload.
function fields() {
  const found = new Map();
  for (const field of all("input, textarea, select")) {
    if (!isKept(field.form) || ["password", "file"].includes(field.type)) continue;
    if (field.type === "hidden" && field.name !== "form_token") continue;
    let name = [field.form.getAttribute("action"), field.name, isTick(field) && field.value].join();
    while (found.has(name)) name += "+";
    found.set(name, field);
  }
  return [...found];
}

// The tokens are kept too, so that sending the same again after Back or a reload is known as a repeat.
function keepTyped() {
  const kept = fields().filter(([, field]) => field.type === "hidden" || isEdited(field));
  remember(entry, Object.fromEntries(kept.map(([name, field]) => [name, stateOf(field)])));
}

function restoreTyped() {
  const typed = recall(entry) ?? {};
  for (const [name, field] of fields()) {
    const isOffered = !field.options || [...field.options].some((each) => each.value === typed[name]);
    if (!(name in typed) || !isOffered) continue;
    field[isTick(field) ? "checked" : "value"] = typed[name];
    if (field.type !== "hidden") field.closest("details")?.setAttribute("open", "");
  }
}

for (const kind of ["input", "change"]) document.addEventListener(kind, ({ target }) => isKept(target.form) && keepTyped());
for (const kind of ["pageshow", "hashchange"]) addEventListener(kind, markEntry);
markEntry();
restoreTyped();

// The user's place. A form that leads to the same page leaves them where they were.

function keepPlace(form, button) {
  const { name, value } = button ?? document.activeElement;
  remember("place", {
    title: document.title,
    isPost: posts(form),
    control: [name, button || isTick(document.activeElement) ? value : null],
    open: all("details[id][open]", form).map((each) => each.id),
    texts: all("textarea").map((each) => each.scrollTop),
    top: scrollY,
  });
}

function restorePlace(place) {
  sessionStorage.removeItem("place");
  if (place?.title !== document.title) return;
  all("textarea").forEach((each, index) => (each.scrollTop = place.texts[index] ?? 0));
  const hasNews = location.hash || document.querySelector(".notice.done, .problem, .trial");
  if (place.isPost && hasNews) return;
  for (const id of place.open) document.getElementById(id)?.setAttribute("open", "");
  const [name, value] = place.control;
  const named = [...document.getElementsByName(name)].filter((each) => !each.ariaHidden);
  named.find((each) => value === null || each.value === value)?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}

restorePlace(recall("place"));

// Ticks. Those of a list's other pages are hidden fields of its form.

const ticking = document.querySelector("[data-keep-ticks]");
ticking?.setAttribute("autocomplete", "off"); // or Back would bring the browser's own, older ticks
const isFresh = performance.getEntriesByType("navigation")[0]?.type === "navigate" && cameFrom !== location.pathname;
const ticks = new Map(isFresh ? [] : recall("ticks"));

function showTicks() {
  if (!ticking) return;
  remember("ticks", [...ticks]);
  const boxes = [...ticking.elements].filter(isTick);
  for (const box of boxes) box.checked = ticks.has(box.value);
  for (const each of all("[type=hidden]", ticking)) each.remove();
  for (const [value, name] of ticks) {
    if (boxes.some((box) => box.value === value)) continue;
    ticking.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
  }
  const untick = ticking.querySelector("[type=reset]");
  [untick.hidden, untick.textContent] = [!ticks.size, `Untick ${ticks.size}`];
}

document.addEventListener("change", ({ target }) => {
  if (!ticking || target.form !== ticking) return;
  if (target.checked) ticks.set(target.value, target.name);
  else ticks.delete(target.value);
  showTicks();
});
ticking?.addEventListener("reset", () => {
  ticks.clear();
  showTicks();
});
showTicks();

// Menus and keys.

function closeMenus(except) {
  for (const menu of all(".menu[open]")) menu.open = menu.contains(except);
}

document.addEventListener("click", ({ target }) => closeMenus(target));

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.target.closest(".menu")?.querySelector("summary").focus();
    return closeMenus(null);
  }
  const isTyping = event.target.matches("textarea, select, input:not([type=radio], [type=checkbox], [type=number])");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (control) event.preventDefault();
  control?.click();
});

// Live pages.

function replace(old, fresh) {
  const controls = (within) => all("a, button, input, select, summary", within);
  const identity = (each) => [each.tagName, each.name, each.value, each.href].join();
  const focused = old.contains(document.activeElement) && identity(document.activeElement);
  old.replaceWith(fresh);
  restoreTyped();
  showTicks();
  controls(fresh).find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}

async function keepLive() {
  const isInUse = (element) => element.querySelector(".menu[open], select:focus, [type=search]:focus");
  const shown = (element) => element.outerHTML.replaceAll(/name="form_token" value="\w*"/g, "");
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, LIVE_MILLISECONDS));
    if (document.hidden) continue;
    const response = await fetch(location.href).catch(() => null);
    const text = response?.status < 500 ? await response.text().catch(() => null) : null;
    document.getElementById("server-down").hidden = text !== null;
    if (text === null) continue;
    const page = new DOMParser().parseFromString(text, "text/html");
    for (const old of all("[data-live]")) {
      const fresh = page.getElementById(old.id);
      if (!fresh) return location.reload(); // as when the run is deleted, or the sign-in has ended
      if (!isInUse(old) && shown(fresh) !== shown(old)) replace(old, fresh);
    }
  }
}

keepLive();
