// The rubric opens at what the judge is told. After a try, portal.js has put it back where it was.

const rubric = document.querySelector("textarea[name=rubric]");

if (rubric && !new URLSearchParams(location.search).has("kept")) {
  const line = rubric.value.split("\n").indexOf("---", 1) + 1;
  rubric.scrollTop = line * parseFloat(getComputedStyle(rubric).lineHeight);
}
