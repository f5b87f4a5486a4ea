"use strict";

function toNumber(text) {
  return text ? Number(text.replace("inf", "Infinity")) : NaN;
}

function connectSlider(panel) {
  const [input, typed, answer] = ["stop", "typed", "answer"].map((id) => document.getElementById(id));
  const texts = JSON.parse(document.getElementById("stops").textContent);
  const fields = panel.querySelectorAll("[data-shows]");
  const marks = [...document.querySelectorAll(".mark")].map((mark) => [mark, JSON.parse(mark.dataset.places)]);

  function show() {
    const stop = input.valueAsNumber;
    for (const field of fields) field.textContent = texts[field.dataset.shows][stop];
    input.setAttribute("aria-valuetext", texts.threshold[stop]);
    for (const [mark, places] of marks) {
      const [across, up = 0] = places.map((along) => along[stop]);
      mark.setAttribute("visibility", across < 0 || up < 0 ? "hidden" : "visible");
      mark.setAttribute("transform", `translate(${across} ${up})`);
    }
  }

  function slideTo(stop) {
    input.value = stop;
    typed.value = answer.textContent = "";
    show();
  }

  // The next stricter stop flags no row that the typed threshold would not.
  function follow() {
    const wanted = toNumber(typed.value.trim().replace(",", "."));
    if (Number.isNaN(wanted)) {
      answer.textContent = typed.value.trim() && "That is not a number.";
      return;
    }
    const thresholds = texts.threshold.map(toNumber);
    const next = thresholds.findIndex((at) => ("descending" in panel.dataset ? at <= wanted : at >= wanted));
    input.value = next < 0 ? input.max : next;
    const which = next < 0 ? "strictest" : "next stricter";
    answer.textContent = thresholds[next] === wanted ? "" : `The ${which} threshold with exact counts is shown.`;
    show();
  }

  input.addEventListener("input", () => slideTo(input.value));
  typed.addEventListener("input", follow);
  for (const button of panel.querySelectorAll("button")) {
    button.addEventListener("click", () => slideTo(button.value));
  }
  show();
}

const collator = new Intl.Collator(undefined, { numeric: true });
// A dash after a letter or a digit is no sign, as in a date.
const NUMBER = /((?<![\p{L}\d])-?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf\b))/u;

// A name is its numbers and the words between them, so that <-5, -5 to 0.25 and >=0.25 sort as ranges.
function sortKey(cell) {
  const text = cell.textContent;
  if (!cell.classList.contains("name")) {
    const value = toNumber(text.replace(/[,<]/g, "").split(" ")[0]);
    return Number.isNaN(value) ? null : [value];
  }
  if (text === "(null)") return null;
  const pieces = text.replace(/<=?(?=-?\d)/g, "-inf ").split(NUMBER);
  return pieces.map((piece, at) => (at % 2 ? toNumber(piece) : piece.replace(/[\s,<>=]/g, "")));
}

function compareKeys(a, b) {
  for (const [at, piece] of a.slice(0, b.length).entries()) {
    const order = typeof piece === "string" ? collator.compare(piece, b[at]) : (piece > b[at]) - (piece < b[at]);
    if (order) return order;
  }
  return a.length - b.length;
}

function sortRows(header) {
  const table = header.closest("table");
  // The first click puts the worst first.
  const reversed = { ascending: "descending", descending: "ascending" };
  const direction = reversed[header.getAttribute("aria-sort")] ?? header.dataset.first ?? "ascending";
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", direction);
  const keyed = [...table.tBodies[0].rows].map((row) => [sortKey(row.cells[header.cellIndex]), row]);
  keyed.sort(([a], [b]) => {
    // Undefined values come last in either direction.
    if (a === null || b === null) return (a === null) - (b === null);
    return direction === "ascending" ? compareKeys(a, b) : compareKeys(b, a);
  });
  table.tBodies[0].replaceChildren(...keyed.map(([, row]) => row));
  table.parentElement.scrollTop = 0;
}

function addFilter(box) {
  const field = Object.assign(document.createElement("input"), { type: "search", placeholder: "Filter by name" });
  field.setAttribute("aria-label", field.placeholder);
  const [line, count] = ["p", "span"].map((tag) => document.createElement(tag));
  line.className = "filter";
  line.append(field, count);
  box.before(line);
  const rows = [...box.querySelectorAll("tbody tr")];
  const names = rows.map((row) => [...row.querySelectorAll(".name")].map((cell) => cell.textContent).join(" "));
  const slices = rows.map((row) => row.querySelector("[data-slice]")?.dataset.slice ?? "");
  const folded = (text) => text.toLowerCase().replaceAll("␣", " ");
  field.addEventListener("input", () => {
    const wanted = folded(field.value.trim());
    // With its key, as findings write it, a value is matched whole: store=12 is not store=120.
    const matches = (at) => folded(names[at]).includes(wanted) || `, ${folded(slices[at])},`.includes(`, ${wanted},`);
    rows.forEach((row, at) => (row.hidden = !matches(at)));
    const [shown, all] = [rows.filter((row) => !row.hidden), rows].map((some) => some.length.toLocaleString("en"));
    count.textContent = wanted && `Names with "${wanted}": ${shown} of the ${all} in this table`;
    box.scrollTop = 0;
  });
}

// A table that is too wide for paper is printed in parts, sorted and filtered as it is on the screen.
function splitForPaper() {
  for (const earlier of document.querySelectorAll(".paper-only")) earlier.remove();
  for (const box of document.querySelectorAll("[data-parts]")) {
    const parts = JSON.parse(box.dataset.parts).map(({ columns, digits }) => {
      const part = Object.assign(document.createElement("div"), { className: "paper-only" });
      part.style.setProperty("--digits", digits);
      const table = part.appendChild(box.querySelector("table").cloneNode(true));
      for (const row of [...table.rows]) row.replaceChildren(...columns.map((at) => row.cells[at]));
      return part;
    });
    box.after(...parts);
  }
}

addEventListener("beforeprint", splitForPaper);

for (const header of document.querySelectorAll(".listing .scroll th")) {
  const button = document.createElement("button");
  button.title = "Sort by this column";
  button.append(...header.childNodes);
  header.append(button);
  header.addEventListener("click", () => sortRows(header));
}

document.querySelectorAll(".tall:not(.matrix, .metrics) .scroll:has(td.name)").forEach(addFilter);

for (const link of document.querySelectorAll('a[href^="#metric-"]')) {
  link.addEventListener("click", () => (document.getElementById(link.hash.slice(1)).open = true));
}

for (const link of document.querySelectorAll("#findings [data-slice]")) {
  const cells = [...document.querySelectorAll(`${link.hash} td[data-slice]`)];
  const row = cells.find((cell) => cell.dataset.slice === link.dataset.slice)?.parentElement;
  row?.classList.add("found");
  link.addEventListener("click", (event) => {
    if (!row || row.hidden) return;
    event.preventDefault();
    row.scrollIntoView({ block: "center" });
  });
}

const slider = document.getElementById("slider");
if (slider) connectSlider(slider);
