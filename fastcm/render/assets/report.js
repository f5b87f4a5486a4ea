"use strict";

function connectSlider(panel) {
  const input = panel.querySelector("input");
  const texts = JSON.parse(document.getElementById("stops").textContent);
  const fields = panel.querySelectorAll("[data-shows]");
  const marks = [...document.querySelectorAll(".mark")].map((mark) => [mark, JSON.parse(mark.dataset.places)]);

  function show() {
    const stop = input.valueAsNumber;
    for (const field of fields) field.textContent = texts[field.dataset.shows][stop];
    input.setAttribute("aria-valuetext", texts.threshold[stop]);
    for (const [mark, places] of marks) {
      const [across, up = 0] = places.map((along) => along[stop]);
      mark.hidden = across < 0 || up < 0;
      mark.style.left = `${across / 10}%`;
      mark.style.bottom = `${up / 10}%`;
    }
  }

  input.addEventListener("input", show);
  for (const button of panel.querySelectorAll("button")) {
    button.addEventListener("click", () => {
      input.value = button.value;
      show();
    });
  }
  show();
}

const collator = new Intl.Collator(undefined, { numeric: true });

function sortKey(cell) {
  if (cell.classList.contains("name")) return cell.textContent;
  const value = parseFloat(cell.textContent.replace(/[,<]/g, "").replace("inf", "Infinity"));
  return Number.isNaN(value) ? null : value;
}

function sortRows(header) {
  const table = header.closest("table");
  const sign = header.getAttribute("aria-sort") === "ascending" ? -1 : 1;
  for (const other of table.querySelectorAll("th")) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
  const keyed = [...table.tBodies[0].rows].map((row) => [sortKey(row.cells[header.cellIndex]), row]);
  keyed.sort(([a], [b]) => {
    // Undefined values come last in either direction.
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "string" ? collator.compare(a, b) : (a > b) - (a < b));
  });
  table.tBodies[0].append(...keyed.map(([, row]) => row));
}

for (const header of document.querySelectorAll(".listing th")) {
  const button = document.createElement("button");
  button.title = "Sort by this column";
  button.append(...header.childNodes);
  header.append(button);
  header.addEventListener("click", () => sortRows(header));
}

for (const link of document.querySelectorAll('a[href^="#metric-"]')) {
  link.addEventListener("click", () => (document.getElementById(link.hash.slice(1)).open = true));
}

const slider = document.getElementById("slider");
if (slider) connectSlider(slider);
