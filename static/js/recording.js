// Adds a row to the formset whose prefix the button names.
for (const button of document.querySelectorAll("[data-adds-row]")) {
  button.addEventListener("click", () => {
    const prefix = button.dataset.addsRow;
    const total = document.getElementById(`id_${prefix}-TOTAL_FORMS`);
    const rows = document.getElementById(prefix);
    const blank = document.getElementById(`blank-${prefix}`).innerHTML;
    rows.insertAdjacentHTML("beforeend", blank.replaceAll("__prefix__", total.value++));
    rows.lastElementChild.querySelector("input").focus();
  });
}
