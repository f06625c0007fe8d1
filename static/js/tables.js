// On a narrow screen, stacked-tables.css shows each row as a stack. For that, this gives each cell its
// column's name, and marks long texts and the figures that can share a line.
function nameOf(heading) {
  if (!heading || heading.querySelector(".visually-hidden")) return "";
  return (heading.querySelector("a") ?? heading).textContent.trim().replace(/\s+/g, " ");
}

const selectsRow = (cell) => cell.cellIndex === 0 && cell.querySelector("[type=checkbox]");
const needsName = (cell) => cell.textContent.trim() || (cell.querySelector("input, progress, svg") && !selectsRow(cell));

const isFigure = (cell) => cell?.matches(".number:not(:has(.button)), .run, :has(> label > input:only-child)");
const LONG_TEXT = 120;

function labelCells(table) {
  const names = [...table.tHead.rows[0].cells].map(nameOf);
  for (const box of table.tHead.querySelectorAll("input[aria-label]")) box.closest("th").dataset.label = box.ariaLabel;
  for (const row of table.querySelectorAll(":scope > :is(tbody, tfoot) > tr")) {
    let column = 0;
    for (const cell of row.cells) {
      if (names[column] && cell.colSpan === 1 && needsName(cell)) cell.dataset.label = names[column];
      const besideFigure = isFigure(cell.previousElementSibling) || isFigure(cell.nextElementSibling);
      cell.toggleAttribute("data-figure", isFigure(cell) && Boolean(besideFigure));
      cell.toggleAttribute("data-long", cell.textContent.replace(/\s+/g, " ").length > LONG_TEXT);
      column += cell.colSpan;
    }
  }
}

const labelTables = (root) => root.querySelectorAll(".table > table:has(> thead)").forEach(labelCells);

labelTables(document);
addEventListener("htmx:load", (event) => event.target !== document.body && labelTables(event.target.parentNode));
