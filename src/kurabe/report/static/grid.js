// The grid of cases by arms: filtering it, paging it, and opening its cases.

const PAGE = 25;
const grid = { start: 0, total: 0, rows: [], mark: "", asked: 0 };
const opened = { position: -1, arm: undefined, asked: 0 };

function chosenMarks() {
  const kind = chosenKind();
  const byArm = kind && kind !== "disagree";
  $("#arm").disabled = !byArm;
  const arm = byArm && $("#arm").value;
  return [arm ? `${kind}-${arm}` : kind, $("#tag").value, grid.mark].filter(Boolean);
}

const chosenFilters = () => ({
  kind: chosenKind(),
  arm: $("#arm").value,
  tag: $("#tag").value,
  mark: grid.mark,
  q: $("#search").value.trim(),
});

/** Show a page of the grid as its filters now stand, and keep both in the address. */
function go(start = 0, push = true) {
  remember({ ...chosenFilters(), from: start }, push);
  return showRows(start);
}

/** Show the filters, the page and the case that the address names. */
async function restore() {
  restoreKindAndSearch();
  for (const name of ["arm", "tag"]) {
    $(`#${name}`).value = inAddress(name);
    $(`#${name}`).selectedIndex = Math.max($(`#${name}`).selectedIndex, 0);
  }
  showMark(inAddress("mark"));
  const start = Math.max(Number.parseInt(inAddress("from")) || 0, 0);
  // Drawing the same rows again would take the focus from the one that a case was opened from.
  if (grid.shown !== JSON.stringify([chosenFilters(), start])) await showRows(start);
  const linked = location.hash.match(/^#case-(\d+)$/);
  if (linked) return openCase(Number(linked[1]), opened.arm);
  opened.asked++;
  $("#sheet").close();
}

async function showRows(start = 0) {
  grid.shown = JSON.stringify([chosenFilters(), start]);
  const asked = ++grid.asked;
  const query = { marks: chosenMarks(), search: $("#search").value.trim(), start, count: PAGE };
  $("#grid").ariaBusy = "true";
  const found = await source.rows(query).catch((problem) => ({ total: 0, rows: [], problem }));
  if (asked !== grid.asked) return; // A later question has been asked meanwhile.
  Object.assign(grid, { start, total: found.total, rows: found.rows });
  const expected = grid.rows.some((row) => row.expected);
  $("#expected").hidden = !expected;
  $("#grid tbody").replaceChildren(...grid.rows.map((row) => rowNode(row, expected)));
  $("#grid").ariaBusy = "false";
  $("#count").textContent = found.problem?.message ?? countText();
  $("#earlier").disabled = start === 0;
  $("#later").disabled = start + PAGE >= grid.total;
}

function countText() {
  if (!grid.total) return "No case matches.";
  const total = `${thousands(grid.total)} ${grid.total === 1 ? "case" : "cases"}`;
  if (grid.total <= PAGE) return total;
  return `${thousands(grid.start + 1)}–${thousands(grid.start + grid.rows.length)} of ${total}`;
}

function rowNode(row, expected) {
  const opener = (name, arm, ...text) => {
    const button = make(name, make("span.clamp", ...text));
    button.addEventListener("click", () => openCase(row.position, arm));
    // One stop a row for the Tab key: the sheet that it opens has every arm.
    if (arm !== undefined) Object.assign(button, { tabIndex: -1, title: text.join("") });
    return button;
  };
  const head = make("th", opener("button", undefined, make("b", row.id), " ", row.input));
  head.scope = "row";
  const cells = row.cells.map((cell, arm) =>
    make("td", cell ? opener(`button.state.${cell[0]}`, arm, cell[1]) : make("small", "not run")),
  );
  return make("tr", head, expected && make("td.expected", make("span.clamp", row.expected)), cells);
}

/** Show the cases behind a confusion cell or a tag, and only those. */
function follow({ dataset: { mark } }) {
  $("[name=kind]").checked = true;
  $("#search").value = "";
  const isTag = all("#tag option").some((option) => option.value === mark);
  $("#tag").value = isTag ? mark : "";
  showMark(isTag ? "" : mark);
  go();
  $("#cases").scrollIntoView();
  $("#cases h2").focus({ preventScroll: true });
}

function showMark(mark) {
  const cell = all("[data-mark]").find((each) => each.dataset.mark === mark);
  grid.mark = cell ? mark : "";
  Object.assign($("#chosen"), { hidden: !cell, textContent: cell?.title ?? "" });
}

async function openCase(position, arm) {
  const asked = ++opened.asked;
  Object.assign(opened, { position, arm });
  const sheet = await source.sheet(position).catch((problem) => ({ problem }));
  if (asked !== opened.asked) return;
  $("#sheet-title").textContent = sheet.problem ? "Case" : `Case ${sheet.id}`;
  $("#sheet-body").replaceChildren(
    ...(sheet.problem ? [sheet.problem.message] : sheetNodes(settings, sheet, arm)),
  );
  remember({}, !$("#sheet").open, `#case-${position}`);
  if (!$("#sheet").open) $("#sheet").showModal();
  $("#sheet-body").scrollTop = 0;
  $("#sheet-body").focus();
}

/** Open the next or the previous case of the filtered grid, turning its page if need be. */
async function stepCase(by) {
  const place = grid.start + grid.rows.findIndex((row) => row.position === opened.position) + by;
  if (place < 0 || place >= grid.total) return;
  if (!grid.rows[place - grid.start]) await go(place - (place % PAGE), false);
  const row = grid.rows[place - grid.start];
  if (row) openCase(row.position, opened.arm);
}
