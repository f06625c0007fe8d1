// Runs axe on the page. With `everyRule` it applies all of WCAG AA, and otherwise only the rule about contrast.
// That rule takes as long as all the others together, so it is given only the text whose colours are not in `checkedBefore`.
// Returns the violations, and what it checked.
async ([everyRule, checkedBefore]) => {
  const WCAG_AA = ["wcag2a", "wcag2aa", "wcag21a", "wcag21aa", "wcag22aa"];
  const PAINT = ["backgroundColor", "backgroundImage", "opacity", "filter", "mixBlendMode"];
  const LETTERS = ["color", "webkitTextFillColor", "textShadow", "fontSize", "fontWeight"];

  // Everything that is painted behind an element's text, as one string.
  const backdrops = new Map([[null, ""]]);
  function backdropOf(element) {
    if (!backdrops.has(element)) {
      const style = getComputedStyle(element);
      const paint = PAINT.map((name) => style[name]).join();
      const own = paint === "rgba(0, 0, 0, 0),none,1,none,normal" ? "" : ` ${paint}`;
      backdrops.set(element, backdropOf(element.parentElement) + own);
    }
    return backdrops.get(element);
  }

  function coloursOf(element) {
    const style = getComputedStyle(element);
    return LETTERS.map((name) => style[name]).join() + backdropOf(element);
  }

  // Axe cannot judge some text, such as what is off the screen. That says nothing about the same colours elsewhere.
  const placeOf = (element) => `${coloursOf(element)} in ${element.localName}.${element.getAttribute("class")}`;

  // An open dialog makes the rest of the page inert, and axe judges neither that nor a disabled control.
  const root = document.querySelector("dialog:modal") ?? document.body;
  const hasText = (element) =>
    element.matches("input:not([type=checkbox], [type=radio]), select, textarea") ||
    [...element.childNodes].some((node) => node instanceof Text && node.data.trim());
  const known = new Set(checkedBefore);
  const unknown = [root, ...root.querySelectorAll(":not(:disabled)")]
    .filter((element) => hasText(element) && element.checkVisibility())
    .filter((element) => !known.has(coloursOf(element)) && !known.has(placeOf(element)));

  const violations = [];
  const checked = unknown.map(placeOf);
  if (everyRule) {
    const rules = { "color-contrast": { enabled: false } };
    violations.push(...(await axe.run({ runOnly: WCAG_AA, rules, resultTypes: ["violations"] })).violations);
  }
  if (unknown.length) {
    const found = await axe.run(unknown, { runOnly: ["color-contrast"], elementRef: true });
    violations.push(...found.violations);
    checked.push(...found.passes.flatMap((rule) => rule.nodes.map((node) => coloursOf(node.element))));
  }
  // The results hold elements, which cannot be sent back.
  const plain = JSON.stringify(violations, (name, value) => (name === "element" ? undefined : value));
  return { violations: JSON.parse(plain), checked: [...new Set(checked)] };
}
