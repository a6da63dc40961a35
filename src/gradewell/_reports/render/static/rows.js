// Searches, sorts and pages the rows that the page embeds. Data enters the page only as text nodes.

const PAGE_SIZE = 25;
const FAULTS = ["fail", "error", "worse"];
const SPOKEN = { pass: "passed", fail: "failed", better: "better", worse: "worse", error: "error" };

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children.filter(Boolean));
  return node;
}

function badge(mark, name) {
  const spoken = mark.shown !== mark.state && SPOKEN[mark.state];
  return element(
    "span",
    `badge ${mark.state ?? ""}`,
    name && element("span", "label", name),
    mark.shown && element("b", "", mark.shown),
    spoken && element("span", "spoken", ` ${spoken}`),
  );
}

function prose(tag, className, text) {
  const node = element(tag, className, text);
  node.dir = "auto";
  return node;
}

function textList(texts, className = "texts") {
  const items = texts.flatMap(([label, text]) => [element("dt", "", label), prose("dd", "", text)]);
  return texts.length > 0 && element("dl", className, ...items);
}

function scoreView(score) {
  return element(
    "div",
    "score",
    element("div", "title", element("span", "name", score.name), badge(score)),
    score.text && prose("p", "", score.text),
    ...(score.turns ?? []).map(scoreView),
  );
}

function panelView(panel) {
  const title = panel.title && element("h3", "", panel.title);
  const details = textList(panel.details, "texts details");
  return element(
    "div",
    "panel",
    element("div", "", title, textList(panel.texts)),
    element("div", "", ...panel.scores.map(scoreView), details),
  );
}

function rowView(record) {
  const summary = element(
    "summary",
    "",
    element("span", "number", record.row.toLocaleString("en")),
    element(
      "span",
      "excerpt",
      prose("span", "", record.asked),
      prose("span", "muted", record.response),
      record.why && prose("span", "why note", record.why),
    ),
    element("span", "marks", ...record.marks.map((mark) => badge(mark, mark.name))),
  );
  const row = element("details", "row", summary);
  const fill = () => {
    const panels = element("div", "panels", ...record.panels.map(panelView));
    row.append(element("div", "opened", textList(record.inputs), panels));
  };
  row.addEventListener("toggle", fill, { once: true });
  return row;
}

const fold = (text) => text.normalize("NFKC").toLowerCase();

function searchable(record) {
  const texts = record.inputs.map(([, text]) => text);
  for (const panel of record.panels) {
    for (const [, text] of [...panel.texts, ...panel.details]) texts.push(text);
    for (const score of panel.scores) {
      for (const part of [score, ...(score.turns ?? [])]) texts.push(part.text ?? "");
    }
  }
  return fold(texts.join("\n"));
}

const faults = (record) => record.marks.filter((mark) => FAULTS.includes(mark.state)).length;

function comparer({ value: order, dataset }) {
  if (order === "row") return (a, b) => a.row - b.row;
  if (order === "rank") return (a, b) => a.rank - b.rank || faults(b) - faults(a) || a.row - b.row;
  const sign = order === "up" ? 1 : -1;
  // A row with no score comes last, whichever way the list runs.
  const key = (record) =>
    sign * (record.marks.find((mark) => mark.name === dataset.metric)?.value ?? sign * Infinity);
  return (a, b) => key(a) - key(b) || a.row - b.row;
}

function browse(section) {
  const records = JSON.parse(section.querySelector("script").textContent);
  const [search, state, metric, order, theme, previous, next] = [
    "search", "state", "metric", "order", "theme", "previous", "next",
  ].map((name) => section.querySelector(`[name=${name}]`));
  const list = section.querySelector(".rows");
  const status = section.querySelector("[role=status]");
  let found = [];
  let start = 0;

  function show(first) {
    start = first;
    const page = found.slice(start, start + PAGE_SIZE);
    const empty = element("p", "empty", "No row matches. Clear the search or a filter.");
    list.replaceChildren(...(page.length ? page.map(rowView) : [empty]));
    const [from, to, total] = [start + 1, start + page.length, found.length].map((count) =>
      count.toLocaleString("en"),
    );
    status.textContent = page.length ? `${from}–${to} of ${total}` : "No rows";
    previous.disabled = start === 0;
    next.disabled = start + PAGE_SIZE >= found.length;
  }

  function update() {
    const terms = fold(search.value).matchAll(/["“]([^"“”]+)["”]|[^\s"“”]+/g);
    const words = [...terms].map(([word, phrase]) => phrase ?? word);
    const [wanted, name] = [state.value, metric.value];
    const fits = (mark) => (!wanted || mark.state === wanted) && (!name || mark.name === name);
    // A row that the app crashed on has failed, though none of its scores has.
    const isInState = (record) =>
      wanted === "fail" && !name ? record.has_failed : record.marks.some(fits);
    const members = theme?.value && new Set(theme.selectedOptions[0].dataset.members.split(" "));
    // A row that only the baseline has is numbered as it is there.
    const isMember = ({ row, marks }) => members.has(`${row}`) && marks[0]?.state !== "unmatched";
    found = records.filter(
      (record) =>
        (!members || isMember(record)) &&
        (!(wanted || name) || isInState(record)) &&
        words.every((word) => (record.text ??= searchable(record)).includes(word)),
    );
    found.sort(comparer(order.selectedOptions[0]));
    show(0);
  }

  function turn(pages) {
    show(start + pages * PAGE_SIZE);
    list.querySelector("summary").focus();
  }

  section.querySelector(".controls").addEventListener("input", update);
  previous.addEventListener("click", () => turn(-1));
  next.addEventListener("click", () => turn(1));
  update();
}

// A theme's link filters the first list of rows below it.
function openTheme(event) {
  const link = event.target.closest("[data-theme-name]");
  if (!link) return;
  event.preventDefault();
  const isBelow = (each) => link.compareDocumentPosition(each) & Node.DOCUMENT_POSITION_FOLLOWING;
  const theme = [...document.querySelectorAll("[name=theme]")].find(isBelow);
  const section = theme.closest("[data-rows]");
  for (const each of section.querySelectorAll("[name=search], [name=state], [name=metric]")) each.value = "";
  theme.value = link.dataset.themeName;
  theme.dispatchEvent(new Event("input", { bubbles: true }));
  section.scrollIntoView();
  theme.focus({ preventScroll: true });
}

document.querySelectorAll("[data-rows]").forEach(browse);
document.addEventListener("click", openTheme);
