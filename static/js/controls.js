// The controls that any page may have, each switched on by a data attribute.
const controls = {
  async "[data-copies]"(button) {
    const text = button.parentElement.querySelector("pre");
    getSelection().selectAllChildren(text);
    try {
      await navigator.clipboard.writeText(text.textContent);
      button.querySelector("span").textContent = button.dataset.done;
    } catch {
      // A browser may refuse the clipboard, and has none outside HTTPS and loopback. The text stays selected instead.
    }
  },

  "[data-expands]"(button) {
    button.ariaExpanded = String(button.ariaExpanded !== "true");
  },

  "[data-opens]"(button) {
    document.getElementById(button.dataset.opens).showModal();
  },

  "[data-closes]"(button) {
    button.closest("dialog").close();
  },

  "[data-toggles-shortcuts]"(box) {
    localStorage.shortcuts = box.checked ? "on" : "off";
  },

  "[data-toggles-theme]"() {
    const root = document.documentElement;
    const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
    localStorage.theme = root.dataset.theme = dark ? "light" : "dark";
  },
};

function closeOtherMenus({ target }) {
  for (const menu of document.querySelectorAll(".dropdown[open]")) menu.open = menu.contains(target);
}

function keepMenuOnScreen({ target }) {
  if (!target.matches(".dropdown[open]")) return;
  const MARGIN = 16;
  const list = target.lastElementChild;
  list.style.translate = "";
  const { left, right } = list.getBoundingClientRect();
  const room = document.body.clientWidth - MARGIN - right;
  list.style.translate = `${Math.max(MARGIN - left, Math.min(0, room))}px`;
}

addEventListener("toggle", keepMenuOnScreen, true);
addEventListener("focusin", closeOtherMenus);

// A refused form may be far down the page, where nobody would see why it was refused.
document.querySelector("main [aria-invalid=true]:is(input, select, textarea)")?.focus();

addEventListener("click", (event) => {
  closeOtherMenus(event);
  for (const [selector, act] of Object.entries(controls)) {
    const control = event.target.closest(selector);
    if (control) act(control);
  }
});

addEventListener("keydown", (event) => {
  const menu = event.key === "Escape" && document.querySelector(".dropdown[open]");
  if (!menu) return;
  menu.open = false;
  menu.querySelector("summary").focus();
});

// The server acts once on a repeated form. Not sending the repeat also keeps the first answer from being cut off.
const REPEAT_MILLISECONDS = 5000;
let lastSent = {};
addEventListener("pageshow", () => (lastSent = {}));
addEventListener("submit", (event) => {
  if (event.defaultPrevented || event.target.getAttribute("method") !== "post") return;
  const sender = event.submitter ?? event.target;
  if (lastSent.sender === sender && event.timeStamp - lastSent.at < REPEAT_MILLISECONDS) event.preventDefault();
  else lastSent = { sender, at: event.timeStamp };
});
