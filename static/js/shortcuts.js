// Single-key shortcuts. They move real focus, so Enter, Tab and screen readers carry on from there.
const ROWS = "[data-row], main tbody tr";
const TYPING = "input:not([type=checkbox]), select, textarea, dialog";

const handleOf = (row) => (row.matches("a, summary") ? row : row.querySelector("a[href], summary"));

function move(step) {
  const rows = [...document.querySelectorAll(ROWS)].filter((row) => handleOf(row)?.offsetParent);
  const here = rows.findLastIndex((row) => row.contains(document.activeElement));
  const next = rows[here < 0 ? 0 : here + step];
  if (next) handleOf(next).focus();
  return next;
}

function select() {
  const box = document.activeElement.closest(ROWS)?.querySelector("input[type=checkbox][data-selects]");
  box?.click();
  return box;
}

function press(key) {
  const control = document.querySelector(`[data-shortcut="${CSS.escape(key)}"]`);
  if (control?.matches("input")) control.focus();
  else control?.click();
  return control;
}

const KEYS = { j: () => move(1), k: () => move(-1), x: select };

addEventListener("keydown", (event) => {
  // Brackets and the slash take AltGr on many keyboards, which arrives as Ctrl with Alt.
  const chord = event.metaKey || (event.ctrlKey && !event.altKey) || (event.altKey && /\w/.test(event.key));
  if (chord || localStorage.shortcuts === "off" || event.target.closest(TYPING)) return;
  // A key that is held down may move through rows, but must not give one verdict after another.
  if (event.repeat && !KEYS[event.key]) return;
  if ((KEYS[event.key] ?? press)(event.key)) event.preventDefault();
});

for (const box of document.querySelectorAll("[data-toggles-shortcuts]")) box.checked = localStorage.shortcuts !== "off";
