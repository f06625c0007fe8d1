// Asks the browser for a passkey's answer, and sends it with the form. allauth's webauthn-json.js converts the binary parts.
const form = document.querySelector("form[data-passkey]");
const { creation_options, request_options } = JSON.parse(document.getElementById("passkey-options").textContent);

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  try {
    const answer = await (creation_options ? webauthnJSON.create(creation_options) : webauthnJSON.get(request_options));
    form.elements.credential.value = JSON.stringify(answer);
    form.submit();
  } catch (error) {
    const problem = form.querySelector("[role=alert]");
    problem.textContent = error.name === "InvalidStateError" ? problem.dataset.known : problem.dataset.failed;
    problem.hidden = false;
  }
});
