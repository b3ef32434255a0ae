// Laying out one case: its input, and each attempt down to its prompts and replies.

const LONGEST_OPEN_MESSAGE = 2500;

/** A disclosure whose content is made when it is first opened. */
function disclosure(name, heading, content, open) {
  const body = make("div");
  const details = make(`details.${name}`, make("summary", heading), body);
  const fill = () => body.hasChildNodes() || body.append(...content().flat(2).filter(Boolean));
  details.addEventListener("toggle", fill);
  details.open = open;
  if (open) fill();
  return details;
}

const block = ([label, text], kind = "code") => [
  make("p.label", label),
  make(`div.text.${kind}`, text),
];
const standing = (state, text) => make(`span.state.${state}`, make("span.line", text));

/** `run` has the names of its `arms`, its `repeats`, and in the viewer its `address`. */
function sheetNodes(run, sheet, arm) {
  const failed = sheet.attempts.filter(({ state }) => state !== "right");
  const ofArm = (attempt) => attempt.arm === arm;
  const opened = failed.find(ofArm) ?? sheet.attempts.find(ofArm) ?? failed[0] ?? sheet.attempts[0];
  const tags = sheet.tags.length ? [["tags", sheet.tags.join(" · ")]] : [];
  const facts = [...sheet.fields, ...sheet.demands, ...tags];
  const addable = run.evalSets && failed.some(({ state }) => state !== "error");
  return [
    make(
      "dl.facts",
      facts.map(([name, text]) => [make("dt", name), make("dd.kept", text)]),
    ),
    addable && addingNode(run, sheet.position),
    ...sheet.attempts.map((each) => attemptNode(run, each, sheet.messages, each === opened)),
  ].filter(Boolean);
}

function addingNode(run, position) {
  if (!run.evalSets.length) {
    const command = make("code", "kurabe view --cases FILE");
    return make("p.note", "To add failed cases to an eval set, start with ", command, ".");
  }
  const said = make("span");
  said.role = "status";
  const buttons = run.evalSets.map((file, number) => {
    const button = make("button.primary", `Add to ${file}`);
    button.addEventListener("click", async () => {
      button.disabled = true;
      try {
        const query = { eval_set: number };
        said.textContent = await askViewer(run, `cases/${position}/add`, query, "POST");
      } catch (error) {
        said.textContent = error.message;
        button.disabled = false;
      }
    });
    return button;
  });
  return make("div.adding", buttons, said);
}

function attemptNode(run, attempt, messages, open) {
  const { arm, trace } = attempt;
  const name = run.arms[arm] + (run.repeats > 1 ? `, repeat ${attempt.repeat + 1}` : "");
  const heading = [
    make("span.name", make(`span.badge.look-${arm % 8}`, `${arm}`), make("span", name)),
    standing(attempt.state, attempt.answer),
    make("small", attempt.facts),
  ];
  const answered = !["blank", "error"].includes(attempt.state);
  const content = () => [
    answered && trace?.facts && make("p.note", trace.facts),
    attempt.failures.length &&
      make(
        "ul.failures",
        attempt.failures.map((why) => make("li", why)),
      ),
    attempt.fields.length && fieldsNode(attempt.fields),
    attempt.diff.length && diffNode(...attempt.diff),
    attempt.words.length && wordsNodes(attempt.words),
    attempt.conversation.map((turn) => block(turn, "prose")),
    attempt.activity.map((each) => block(each, "prose")),
    trace ? stepNodes(trace, messages, true) : block(["reply", attempt.output]),
    attempt.read.length && readNodes(...attempt.read),
    attempt.reason && block(["reason given", attempt.reason], "prose"),
    answered &&
      !attempt.words.length &&
      !attempt.fields.length &&
      !attempt.diff.length &&
      attempt.answer !== attempt.output &&
      block(["read as", attempt.answer], "prose"),
  ];
  return disclosure("attempt.card", heading, content, open);
}

function readNodes(rule, before, words, after) {
  const text = make("div.text.code", before, make("mark", words), after);
  return [make("p.label", `read by the rule “${rule}”`), text];
}

function fieldsNode(fields) {
  const headings = ["", "expected", "given", ""].map((text) => make("th", text));
  const rows = fields.map(([name, expected, given, result]) => {
    const state = result === "right" ? "right" : "wrong";
    const sides = [expected, given].map((text) => make("td", text));
    return make(`tr.${state}`, make("th", name), sides, make("td", standing(state, result)));
  });
  return make("table.fields", make("thead", make("tr", headings)), make("tbody", rows));
}

function diffNode(reference, answer) {
  const side = (label, pieces, tag) => {
    const nodes = pieces.map(([text, differs]) => (differs ? make(tag, text) : text));
    return make("div", make("p.label", label), make("div.text.prose", ...nodes));
  };
  return make(
    "div.sides",
    side("nearest reference; words that the answer lacks are marked", reference, "del"),
    side("answer; words that the reference lacks are marked", answer, "ins"),
  );
}

function wordsNodes(segments) {
  const line = (words) =>
    make(
      "div",
      words.map(([word, tag]) => make("span", word, make("small", tag || "?"))),
    );
  const nodes = segments.map(([result, gold, given]) => {
    const look = { right: "", "wrong tag": ".differs.wrong" }[result] ?? ".differs.partial";
    return Object.assign(make(`div.stretch${look}`, line(gold), line(given)), { title: result });
  });
  const legend = "gold words above, predicted words below; differences are underlined";
  return [make("p.label", legend), make("div.words", nodes)];
}

/** What is inside a step. Only the `first` call shows any of its prompt: later ones repeat it. */
function stepNodes(step, messages, first) {
  const replies = step.blocks.map((each) =>
    block(each, step.kind === "model" ? "code.reply" : "code"),
  );
  const samples = step.children.filter(({ kind }) => kind === "strategy").length > 1;
  const children = step.children.map((child, index) => {
    const closed = samples && child.kind === "strategy";
    const heading = [
      make("b", { model: "model", tool: `tool ${child.name}` }[child.kind] ?? child.name),
      child.state && standing(child.state, child.answer),
      make(
        "small",
        [child.kind === "model" && child.name, child.facts].filter(Boolean).join(" · "),
      ),
    ];
    const content = () => stepNodes(child, messages, closed || (first && index === 0));
    return disclosure(`step.${child.kind}`, heading, content, !closed);
  });
  return [promptNodes(step.prompt, messages, first), replies, children].flat();
}

function promptNodes(prompt, messages, first) {
  if (!prompt.length) return [];
  const last = prompt.at(-1);
  const shown = first && messages[last][1].length <= LONGEST_OPEN_MESSAGE ? 1 : 0;
  const folded = prompt.slice(0, prompt.length - shown);
  const parts = `${folded.length} ${folded.length > 1 ? "parts" : "part"}`;
  const title = shown ? `the start of the prompt (${parts})` : `the prompt (${parts})`;
  const content = () => folded.map((number) => block(messages[number]));
  return [
    folded.length && disclosure("earlier", title, content, false),
    shown && block(messages[last]),
  ];
}
