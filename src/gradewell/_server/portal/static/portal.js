// What any page can ask for with an attribute.
//   data-confirm="Sure?"   on a form or its button: ask before sending
//   data-busy="Working…"   on a button: its label while the form is under way
//   data-auto-submit       on a form or a control: send at each change of a choice
//   data-live id="…"       on an element: fetch it again until it comes back without the attribute
//   data-key="j"           on a link or a button: press it with that key

const LIVE_MILLISECONDS = 1000;

document.addEventListener("submit", (event) => {
  const { target: form, submitter: button } = event;
  const question = button?.dataset.confirm ?? form.dataset.confirm;
  if (form.ariaBusy || (question && !confirm(question))) return event.preventDefault();
  if (button?.dataset.busy) {
    const label = button.textContent;
    [form.ariaBusy, button.textContent] = ["true", button.dataset.busy];
    const restore = () => ([form.ariaBusy, button.textContent] = [null, label]);
    addEventListener("pageshow", restore, { once: true });
  }
});

document.addEventListener("change", ({ target }) => {
  const isChoice = target.matches("select, [type=checkbox], [type=radio], [type=file]");
  if (!isChoice || !target.closest("[data-auto-submit]")) return;
  sessionStorage.place = JSON.stringify([location.pathname, target.name, target.value, scrollY]);
  target.form.requestSubmit();
});

// After such a change, the user goes on where they were.
if (sessionStorage.place) {
  const [path, name, value, top] = JSON.parse(sessionStorage.place);
  sessionStorage.removeItem("place");
  const named = [...document.getElementsByName(name)];
  (named.find((each) => each.value === value) ?? named[0])?.focus({ preventScroll: true });
  if (path === location.pathname) scrollTo(0, top);
}

function closeMenus(except) {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(except);
}

document.addEventListener("click", ({ target }) => closeMenus(target));

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    event.target.closest(".menu")?.querySelector("summary").focus();
    return closeMenus(null);
  }
  const isTyping = event.target.matches("textarea, select, input:not([type=radio], [type=checkbox])");
  if (isTyping || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = document.querySelector(`[data-key="${CSS.escape(event.key)}"]`);
  if (control) event.preventDefault();
  control?.click();
});

function replace(old, fresh) {
  const controls = (within) => [...within.querySelectorAll("a, button, input, select, summary")];
  const identity = (each) => [each.tagName, each.name, each.value, each.href].join();
  const focused = old.contains(document.activeElement) && identity(document.activeElement);
  const ticked = new Set([...old.querySelectorAll("[type=checkbox]:checked")].map(identity));
  old.replaceWith(fresh);
  for (const each of controls(fresh)) if (ticked.has(identity(each))) each.checked = true;
  controls(fresh).find((each) => identity(each) === focused)?.focus({ preventScroll: true });
}

async function keepLive() {
  const isInUse = (element) => element.querySelector(".menu[open], select:focus, [type=search]:focus");
  while (document.querySelector("[data-live]")) {
    await new Promise((resolve) => setTimeout(resolve, LIVE_MILLISECONDS));
    const response = document.hidden ? null : await fetch(location.href).catch(() => null);
    if (!response?.ok) continue;
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    for (const old of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(old.id);
      if (!fresh) return location.reload();
      if (!isInUse(old) && !fresh.isEqualNode(old)) replace(old, fresh);
    }
  }
}

keepLive();
