// Wiring a run's page together, and following a run that is still going.

const POLL_MILLISECONDS = 2000;
const TYPING_MILLISECONDS = 150;
let typing;

$(".filters").addEventListener("input", ({ target }) => {
  clearTimeout(typing);
  if (target.id !== "search") go();
  else typing = setTimeout(() => go(0, isNewStep(target)), TYPING_MILLISECONDS);
});
$("#chosen").addEventListener("click", () => {
  showMark("");
  go();
});
$("#earlier").addEventListener("click", () => turnPage(-PAGE));
$("#later").addEventListener("click", () => turnPage(PAGE));
$("#previous-case").addEventListener("click", () => stepCase(-1));
$("#next-case").addEventListener("click", () => stepCase(1));
$("#close").addEventListener("click", () => $("#sheet").close());
$("#sheet").addEventListener("close", () => {
  if (location.hash.startsWith("#case-")) remember({}, false, "#cases");
});
$("#sheet").addEventListener("mousedown", ({ target }) => target.id === "sheet" && target.close());

document.addEventListener("click", ({ target }) => {
  const button = target.closest("[data-mark]");
  if (button) follow(button);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.id === "search") return;
  const by = { j: 1, k: -1 }[event.key];
  if ($("#sheet").open) {
    if (by) stepCase(by);
  } else if (event.key === "/") {
    event.preventDefault();
    $("#search").focus();
  }
});

async function turnPage(by) {
  await go(Math.max(grid.start + by, 0));
  $("#cases").scrollIntoView();
}

/** Take the parts that change from a fresh copy of the page, leaving the reader's place alone. */
async function refresh() {
  const response = await fetch(settings.address);
  if (!response.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  for (const { id } of all("#overview details[open]"))
    fresh.getElementById(id)?.setAttribute("open", "");
  const tag = $("#tag").value;
  for (const part of ["#overview", "#contents", "#tag"])
    $(part).replaceWith(fresh.querySelector(part));
  $("#tag").value = tag;
  Object.assign(settings, readSettings());
  await showRows(grid.start);
}

async function followRun() {
  let took = 0;
  while (settings.following) {
    // A large run is slow to summarise, and looking on must not slow the run itself.
    await new Promise((resolve) => setTimeout(resolve, Math.max(POLL_MILLISECONDS, 3 * took)));
    const began = performance.now();
    try {
      const revision = document.hidden ? settings.revision : await askViewer(settings, "revision");
      if (revision !== settings.revision) await refresh();
    } catch (error) {
      $(".about").replaceChildren(`${error.message} Reload the page to go on following the run.`);
      return;
    }
    took = performance.now() - began;
  }
}

addEventListener("popstate", restore);
restore().then(followRun);
