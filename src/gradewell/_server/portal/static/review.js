// Escape leaves the note, so that the keys give a label again.
document.querySelector("[name=note]").addEventListener("keydown", ({ key, target }) => {
  if (key === "Escape") target.blur();
});
