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
