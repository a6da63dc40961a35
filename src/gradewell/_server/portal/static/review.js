const note = document.querySelector("[name=note]");

// Escape leaves the note, so that the keys give a label again.
note.addEventListener("keydown", ({ key }) => key === "Escape" && note.blur());

document.querySelector("main").addEventListener("click", (event) => {
  const isUnsaved = note.value.trim() !== note.defaultValue.trim();
  if (!isUnsaved || !event.target.closest("a.button[href]")) return;
  if (!confirm("A note is saved only with a label. Leave this row without saving your note?")) event.preventDefault();
});
