// Filtering the cards of a diff.

const cards = all(".change");

$(".filters")?.addEventListener("input", () => {
  const kind = chosenKind();
  const search = fold($("#search").value.trim());
  for (const card of cards) {
    card.hidden = (kind && card.dataset.kind !== kind) || !fold(card.textContent).includes(search);
  }
  const shown = cards.filter((card) => !card.hidden).length;
  $("#count").textContent = `${thousands(shown)} of ${thousands(cards.length)} changes`;
});
