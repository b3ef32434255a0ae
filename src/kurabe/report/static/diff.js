// Filtering the cards of a diff, and opening a case's old and new attempts side by side.

const cards = all(".change");

function showCards() {
  const [kind, search] = [chosenKind(), fold($("#search").value.trim())];
  for (const card of cards) {
    card.hidden = (kind && card.dataset.kind !== kind) || !fold(card.textContent).includes(search);
  }
  const shown = cards.filter((card) => !card.hidden).length;
  $("#count").textContent = `${thousands(shown)} of ${thousands(cards.length)} changes`;
}

/** One side's attempts at a case, given its position and arm there. */
async function sideNode(run, place) {
  if (!place) return make("p.note", "This side has no result for it.");
  const [position, arm] = place;
  try {
    const { attempts, messages } = await askViewer(run, `cases/${position}`);
    const own = attempts.filter((attempt) => attempt.arm === arm);
    const link = Object.assign(make("a", "Open it in its run"), {
      href: `${run.address}#case-${position}`,
    });
    const nodes = own.map((attempt, index) => attemptNode(run, attempt, messages, index === 0));
    return make("div", nodes, make("p.note", link));
  } catch (error) {
    return make("p.note", error.message);
  }
}

async function showTraces({ target }) {
  const open = all(".traces[open]").map(({ id }) => id.replace("change-", ""));
  remember({ open: open.join(".") });
  const sides = target.querySelector(".sides");
  if (!target.open || sides.hasChildNodes()) return;
  const [runs, places] = [$("#cases").dataset.runs, target.dataset.places].map((text) =>
    JSON.parse(text),
  );
  sides.replaceChildren(...(await Promise.all(runs.map((run, at) => sideNode(run, places[at])))));
}

function restore() {
  restoreKindAndSearch();
  showCards();
  const open = inAddress("open").split(".");
  for (const each of all(".traces")) each.open = open.includes(each.id.replace("change-", ""));
}

if (cards.length) {
  $(".filters").addEventListener("input", ({ target }) => {
    remember({ kind: chosenKind(), q: $("#search").value.trim() }, isNewStep(target));
    showCards();
  });
  for (const each of all(".traces")) each.addEventListener("toggle", showTraces);
  addEventListener("popstate", restore);
  restore();
}
