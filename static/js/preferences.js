// Runs before the first paint, so that the chosen theme never flashes.
if (localStorage.theme) document.documentElement.dataset.theme = localStorage.theme;

function remember(name, value) {
  document.cookie = `${name}=${value}; path=/; max-age=31536000; samesite=lax`;
}

// The server writes times in the reader's zone, and opens the space they were last in.
remember("zone", Intl.DateTimeFormat().resolvedOptions().timeZone);
addEventListener("DOMContentLoaded", () => {
  if (document.body.dataset.space) remember("space", document.body.dataset.space);
});
