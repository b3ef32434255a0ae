// Answering by key on the page that collects labels.

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  // Where a grade can have two digits, the first must not be taken for the whole.
  if (/\d/.test(event.key) && $('[data-key="10"]')) return;
  all("[data-key]")
    .find((each) => each.dataset.key === event.key)
    ?.click();
});
