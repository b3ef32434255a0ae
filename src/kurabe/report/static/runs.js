// Searching the list of runs.

function showRuns() {
  const [runs, words] = [all(".runs li"), fold($("#search").value).split(/\s+/)];
  for (const run of runs) {
    const text = fold(`${run.textContent} ${run.dataset.arms}`);
    run.hidden = !words.every((word) => text.includes(word));
  }
  const shown = runs.filter((run) => !run.hidden).length;
  $("#count").textContent = `${thousands(shown)} of ${thousands(runs.length)} runs`;
}

function restore() {
  restoreKindAndSearch();
  showRuns();
}

if ($("#search")) {
  $("#search").addEventListener("input", ({ target }) => {
    remember({ q: target.value.trim() }, isNewStep(target));
    showRuns();
  });
  addEventListener("popstate", restore);
  restore();
}
