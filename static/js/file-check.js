// Checks a file against a recorded digest, in the browser. Nothing here makes a request.
import { Literal, element, parse, texts } from "./json-view.js";

const LARGEST_FILE = 64 * 1024 * 1024;

// RFC 8785, so that spacing and the order of keys do not matter.
function canonical(value, notes) {
  if (value instanceof Literal) {
    const plain = JSON.parse(value.text);
    if (/^-?\d+$/.test(value.text) && !Number.isSafeInteger(plain)) notes.add(texts.rounded);
    // Not JSON.stringify, to which a number past any double is null.
    return String(plain);
  }
  if (typeof value === "string") return JSON.stringify(value);
  if (Array.isArray(value)) return `[${value.map((item) => canonical(item, notes))}]`;
  return `{${[...value.keys()].sort().map((key) => `${JSON.stringify(key)}:${canonical(value.get(key), notes)}`)}}`;
}

async function digestOf(text) {
  const bytes = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(text)));
  return `sha256:${Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("")}`;
}

async function examine(file, labels) {
  const notice = (tone, text, value) =>
    element("p", `notice ${tone}`, text.replace(/{(\w+)}/g, (_, name) => (name === "file" ? file.name : value)));
  if (!crypto.subtle) return [notice("error", texts.insecure)];
  if (file.size > LARGEST_FILE) return [notice("error", texts.tooLarge)];
  const notes = new Set();
  let text, form;
  try {
    text = await file.text();
    JSON.parse(text);
    form = canonical(parse(text), notes);
  } catch {
    return [notice("error", texts.notJson)];
  }
  const label = labels[await digestOf(form)];
  if (!label) return [notice("error", texts.differs)];
  return [notice("success", texts.matches, label), ...[...notes].map((note) => element("small", "", note)), element("json-view", "", text)];
}

async function check(box, files) {
  const { digests, digest, label } = box.dataset;
  const labels = digests ? JSON.parse(digests) : { [digest]: label };
  const results = await Promise.all([...files].map((file) => examine(file, labels)));
  box.querySelector("[role=status]").replaceChildren(...results.flat());
  box.scrollIntoView({ block: "nearest" });
}

const boxFor = (event) => event.target.closest("file-check") ?? document.querySelector("file-check");

addEventListener("change", (event) => event.target.files && check(boxFor(event), event.target.files));
addEventListener("dragover", (event) => boxFor(event) && event.preventDefault());
addEventListener("drop", (event) => {
  if (!boxFor(event) || !event.dataTransfer.files.length) return;
  event.preventDefault();
  check(boxFor(event), event.dataTransfer.files);
});
