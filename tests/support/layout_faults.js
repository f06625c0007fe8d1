// Returns what keeps a person from reading or using this page at its present width, or by keyboard.
// It unfolds everything that folds, then opens each menu and dialog in turn.
async (withSidebar) => {
  const CONTROLS = "a[href], button, input, select, textarea, summary, [tabindex='0']";
  const ANSWERS_CLICKS = "[data-opens], [data-closes], [data-copies], [data-expands], [hx-trigger*=click], [role=button]";
  const faults = new Set();
  const screenWidth = document.documentElement.clientWidth;
  const pen = document.createElement("canvas").getContext("2d");

  function note(fault, element) {
    const words = (element.ariaLabel || element.name || element.textContent).trim().replace(/\s+/g, " ");
    faults.add(`${fault}: <${element.localName} class="${element.getAttribute("class") ?? ""}"> ${words.slice(0, 50)}`);
  }

  const FOR_SCREEN_READERS = ".visually-hidden, .skip, thead th:not(:has(a, input))";
  const isClippedAway = (element) => element && getComputedStyle(element).clipPath !== "none";
  const isShown = (element) => element.checkVisibility() && !isClippedAway(element.closest(FOR_SCREEN_READERS));
  const shown = (root, selector) => [...root.querySelectorAll(selector)].filter(isShown);
  const ownText = (element) => [...element.childNodes].filter((node) => node instanceof Text && node.data.trim());

  // The nearest box that cuts off, or scrolls, whatever sticks out of its sides.
  function frameOf(element) {
    for (let outer = element; outer; outer = outer.parentElement) {
      if (getComputedStyle(outer).overflowX !== "visible") return outer;
    }
  }

  function checkPlace(element, box, frame) {
    // Code keeps its lines, and scrolls. An ellipsis says that there is more.
    if (frame && (frame.matches("pre") || getComputedStyle(frame).textOverflow === "ellipsis")) return;
    const edges = (frame ?? element.closest(".card, .notice"))?.getBoundingClientRect();
    if (box.left < -1 || box.right > screenWidth + 1) note("off the screen", element);
    else if (edges && (box.left < edges.left - 1 || box.right > edges.right + 1)) note("clipped", element);
  }

  function checkText(element, text) {
    const range = new Range();
    range.selectNode(text);
    checkPlace(element, range.getBoundingClientRect(), frameOf(element));
    const lines = range.getClientRects().length;
    if (lines < 2 || element.closest("pre, json-view")) return;
    if (lines > 3 && range.getBoundingClientRect().width < 80) note("squeezed", element);
    for (const word of text.data.matchAll(/(?<!\S)\p{L}{4,14}(?!\S)/gu)) {
      range.setStart(text, word.index);
      range.setEnd(text, word.index + word[0].length);
      if (range.getClientRects().length > 1) note(`"${word[0]}" is broken across lines`, element);
    }
  }

  function checkField(field) {
    pen.font = getComputedStyle(field).font;
    const needed = field.matches("select") ? pen.measureText(field.selectedOptions[0]?.text ?? "").width + 36 : 64;
    if (field.offsetWidth < Math.min(needed, 200)) note("squeezed", field);
  }

  // Moving the focus is slow, so one control stands for those that have the same markup around them.
  const kindsFocused = new Set();
  const kindOf = (element) => (element ? `${kindOf(element.parentElement)} ${element.localName}.${element.className}` : "");

  function checkFocus(control) {
    // A chart's points are shortcuts for the pointer. The keyboard has the same steps under "Show as a table".
    if (control.closest(".chart .hovers")) return;
    const kind = [kindOf(control), control.type, control.tabIndex, control.style.cssText].join();
    if (kindsFocused.has(kind)) return;
    kindsFocused.add(kind);
    // Focusing does nothing to a control that has the focus already, as the first one in a dialog does.
    control.blur();
    control.focus({ preventScroll: true, focusVisible: true });
    if (control.tabIndex < 0 || document.activeElement !== control) return note("out of the keyboard's reach", control);
    const { outlineStyle, outlineWidth } = getComputedStyle(control);
    if (outlineStyle === "none" || !parseFloat(outlineWidth)) note("shows no focus", control);
  }

  function check(root) {
    if (document.documentElement.scrollWidth > screenWidth) faults.add("the page scrolls sideways");
    for (const element of shown(root, ":not(option, textarea, svg *)")) {
      for (const text of ownText(element)) checkText(element, text);
    }
    for (const element of shown(root, `${CONTROLS}, th, td`)) {
      checkPlace(element, element.getBoundingClientRect(), frameOf(element.parentElement));
    }
    for (const cell of root.querySelectorAll("table:not(.own-layout) > tbody > tr > *")) {
      if (getComputedStyle(cell).display === "none") note("hidden", cell);
    }
    shown(root, "select, textarea, input:not([type=checkbox], [type=radio])").forEach(checkField);
    shown(root, `:is(${CONTROLS}, ${ANSWERS_CLICKS}):not(:disabled)`).forEach(checkFocus);
  }

  // Unfolding may load a part of the page, which may have folds of its own.
  const pause = () => new Promise((resolve) => setTimeout(resolve, 10));
  const folded = () => document.querySelectorAll("details:not([open], .dropdown)");
  do {
    for (const fold of folded()) fold.open = true;
    do await pause();
    while (document.querySelector(".htmx-request, .htmx-settling, [aria-busy=true]"));
  } while (folded().length);

  check(document.querySelector("main") ?? document.body);
  for (const menu of shown(document, ".dropdown")) {
    menu.open = true;
    await new Promise((resolve) => menu.addEventListener("toggle", resolve, { once: true }));
    check(menu);
    menu.open = false;
  }
  for (const dialog of document.querySelectorAll(withSidebar ? "dialog" : "main dialog")) {
    dialog.showModal();
    check(dialog);
    dialog.close();
  }
  for (const toggle of withSidebar ? shown(document, ".menu-toggle") : []) {
    toggle.click();
    check(toggle.closest(".sidebar"));
    toggle.click();
  }
  return [...faults];
}
