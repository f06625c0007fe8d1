// Shows JSON text as a tree that is built as it is opened. JSON.parse would round big integers and reorder keys.
export const texts = document.getElementById("viewer-texts").dataset;
const ROWS_AT_ONCE = 100;
const CHARACTERS_AT_FIRST = 2000;
const OPEN_DEPTH = 3;

// A number, true, false or null, as it was written.
export class Literal {
  constructor(text) {
    this.text = text;
  }
}

export function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), { className });
  made.append(...children);
  return made;
}

// Of valid JSON. Objects become Maps.
export function parse(text) {
  const token = /[{}[\]"]|[^\s,:{}[\]"]+/g;
  const open = [[]];
  let key = null;
  for (let found; (found = token.exec(text)); ) {
    const [word] = found;
    if (word === "}" || word === "]") {
      open.pop();
      continue;
    }
    let value = word === "{" ? new Map() : word === "[" ? [] : new Literal(word);
    if (word === '"') {
      let end = token.lastIndex;
      while (end < text.length && text[end] !== '"') end += text[end] === "\\" ? 2 : 1;
      token.lastIndex = end + 1;
      value = JSON.parse(text.slice(found.index, end + 1));
    }
    const parent = open.at(-1);
    if (Array.isArray(parent)) parent.push(value);
    else if (key === null) key = value;
    else {
      parent.set(key, value);
      key = null;
    }
    if (word === "{" || word === "[") open.push(value);
  }
  return open[0][0];
}

function button(label, act) {
  const made = element("button", "button small", label);
  made.type = "button";
  made.addEventListener("click", () => act(made));
  return made;
}

function appendText(into, text, length = CHARACTERS_AT_FIRST) {
  const cut = text.length > length;
  into.replaceChildren(`"${text.slice(0, length)}${cut ? "… " : '"'}`);
  if (cut) into.append(button(texts.more, () => appendText(into, text, length * 10)));
  return into;
}

function appendRows(into, entries, depth, start = 0) {
  const end = start + ROWS_AT_ONCE;
  const next = entries.length > 20 ? OPEN_DEPTH : depth + 1;
  into.append(...entries.slice(start, end).map(([key, value]) => node(value, next, element("span", "key", `${key}: `))));
  if (end >= entries.length) return;
  const showMore = (pressed) => {
    pressed.remove();
    appendRows(into, entries, depth, end);
  };
  into.append(button(texts.more, showMore));
}

function node(value, depth, key = "") {
  if (value instanceof Literal) return element("div", "", key, element("span", "literal", value.text));
  if (typeof value === "string") return element("div", "", key, appendText(element("span", "string"), value));
  const size = value.size ?? value.length;
  const shape = element("span", "size", value instanceof Map ? `{${size || ""}}` : `[${size || ""}]`);
  if (!size) return element("div", "", key, shape);
  const rows = element("div", "");
  const details = element("details", "", element("summary", "", key, shape), rows);
  const fill = () => rows.firstChild || appendRows(rows, [...value.entries()], depth);
  details.addEventListener("toggle", fill);
  details.open = depth < OPEN_DEPTH;
  if (details.open) fill();
  return details;
}

class JsonView extends HTMLElement {
  connectedCallback() {
    if (this.source) return;
    this.source = this.textContent;
    this.tabIndex = 0;
    this.replaceChildren(node(parse(this.source), 0));
    const copy = async (pressed) => {
      await navigator.clipboard.writeText(this.source);
      pressed.textContent = texts.copied;
    };
    if (navigator.clipboard) this.append(button(texts.copy, copy));
  }
}
customElements.define("json-view", JsonView);
