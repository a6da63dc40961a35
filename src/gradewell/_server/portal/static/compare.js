// Browsers lend their clipboard only to secure pages. Elsewhere the link stays a plain link.
const link = document.querySelector("[data-copy]");

if (navigator.clipboard) {
  link.textContent = "Copy link";
  link.addEventListener("click", async (event) => {
    event.preventDefault();
    const copying = navigator.clipboard.writeText(location.href);
    link.textContent = await copying.then(() => "Copied", () => "Copy it from the address bar");
    setTimeout(() => (link.textContent = "Copy link"), 2500);
  });
}
