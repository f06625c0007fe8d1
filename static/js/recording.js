// Adds a row to the formset of normalizers.
document.getElementById("add-normalizer")?.addEventListener("click", () => {
  const total = document.getElementById("id_normalizers-TOTAL_FORMS");
  const rows = document.getElementById("normalizers");
  const blank = document.getElementById("blank-normalizer").innerHTML;
  rows.insertAdjacentHTML("beforeend", blank.replaceAll("__prefix__", total.value++));
  rows.lastElementChild.querySelector("input").focus();
});
