// The turn pages: fragments that load when opened, and the list's selection.
import { element, texts } from "./json-view.js";
import "./file-check.js";

async function load(details) {
  if (!details.matches("[data-loads][open]") || details.querySelector(":scope > [data-loaded=yes]")) return;
  const body = details.querySelector(":scope > div") ?? details.appendChild(element("div", ""));
  body.dataset.loaded = "yes";
  body.ariaBusy = "true";
  body.replaceChildren(element("p", "muted", texts.loading));
  // A redirect is the sign-in page.
  const response = await fetch(details.dataset.loads, { redirect: "error" }).catch(() => null);
  if (response?.ok) body.innerHTML = await response.text();
  else {
    body.dataset.loaded = "no";
    body.replaceChildren(element("p", "notice error", texts.failed));
  }
  body.ariaBusy = "false";
}

function openLinkedCall() {
  // Not `:target`, which matches nothing yet while the page is loading.
  const call = document.getElementById(location.hash.slice(1));
  if (call?.matches(".call")) Object.assign(call, { open: true, hidden: false });
}

function showSelection(form) {
  const boxes = [...form.querySelectorAll("[data-selects]")];
  const ids = boxes.filter((box) => box.checked).map((box) => box.value);
  const all = ids.length === boxes.length;
  Object.assign(form.querySelector("[data-selects-all]"), { checked: all, indeterminate: ids.length && !all });
  form.querySelector(".selection").hidden = !ids.length;
  const count = form.querySelector("[data-count]");
  count.textContent = count.dataset.count.replace("{count}", ids.length);
  const compare = form.querySelector("[data-compares]");
  compare.hidden = ids.length > 2;
  compare.href = `${compare.dataset.compares}?${new URLSearchParams(ids.slice(0, 2).reverse().map((id) => ["turn", id]))}`;
}

addEventListener("toggle", (event) => load(event.target), true);
document.querySelectorAll("[data-loads][open]").forEach(load);
addEventListener("hashchange", openLinkedCall);
openLinkedCall();

document.querySelector("[data-finds-call]")?.addEventListener("input", ({ target }) => {
  for (const call of document.querySelectorAll(".call")) {
    call.hidden = !call.firstElementChild.textContent.toLowerCase().includes(target.value.toLowerCase());
  }
});

const list = document.querySelector("[data-selection]");
if (list) {
  list.addEventListener("change", ({ target }) => {
    if (target.matches("[data-selects-all]")) {
      for (const box of list.querySelectorAll("[data-selects]")) box.checked = target.checked;
    }
    showSelection(list);
  });
  addEventListener("pageshow", () => showSelection(list));
}

// A click anywhere in a row opens it, except on the cell that selects it.
document.querySelector(".turns tbody")?.addEventListener("click", ({ target }) => {
  if (target.closest("a, td:has(input)") || String(getSelection())) return;
  target.closest("tr").querySelector("a").click();
});
