// The review queue. Leaving the comment hands the keyboard back to the shortcuts.
const queue = document.querySelector(".queue");

queue?.querySelector("[name=comment]")?.addEventListener("keydown", (event) => {
  if (!event.isComposing && ["Enter", "Escape"].includes(event.key)) event.target.blur();
});
queue?.querySelector("[data-goes-back]").addEventListener("click", () => history.back());
