// A category's box ticks its usual metrics, and follows them.
for (const group of document.querySelectorAll("[data-group]")) {
  const whole = group.querySelector("[name=groups]");
  const parts = [...group.querySelectorAll("[name=metrics]:enabled")];
  const usual = parts.filter((each) => "usual" in each.dataset);
  group.addEventListener("change", ({ target }) => {
    if (target === whole) for (const each of parts) each.checked = whole.checked && usual.includes(each);
    const ticked = parts.filter((each) => each.checked);
    whole.checked = ticked.length > 0;
    whole.disabled &&= !whole.checked;
    const named = whole.checked ? ticked : usual;
    group.querySelector(".choice .note").textContent = named.map((each) => each.ariaLabel).join(", ");
  });
}

// A button that stays on the page leaves the user where they were.
const form = document.querySelector(".draft");
const step = document.querySelector("[aria-current=step]")?.value ?? "";
form?.addEventListener("submit", ({ submitter }) => {
  const open = [...form.querySelectorAll("details[id][open]")].map((each) => each.id);
  sessionStorage.draftPlace = JSON.stringify({ step, open, top: scrollY, action: submitter?.value });
});

const place = JSON.parse(sessionStorage.draftPlace ?? "null");
sessionStorage.removeItem("draftPlace");
if (form && place?.step === step && !form.querySelector(".problem, .trial") && place.action !== "download") {
  for (const id of place.open) document.getElementById(id)?.setAttribute("open", "");
  const pressed = [...form.querySelectorAll("button:not(.spoken)")].find((each) => each.value === place.action);
  pressed?.focus({ preventScroll: true });
  scrollTo(0, place.top);
}
