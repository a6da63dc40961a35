// The rubric opens at what the judge is told, and stays where it was after a try.

const rubric = document.querySelector("textarea[name=rubric]");

if (rubric) {
  const [address, top] = JSON.parse(sessionStorage.rubric ?? "[]");
  sessionStorage.removeItem("rubric");
  const line = rubric.value.split("\n").indexOf("---", 1) + 1;
  const lineHeight = parseFloat(getComputedStyle(rubric).lineHeight);
  rubric.scrollTop = address === location.search ? top : line * lineHeight;
  rubric.form.addEventListener("submit", () => {
    sessionStorage.rubric = JSON.stringify([location.search, rubric.scrollTop]);
  });
}
