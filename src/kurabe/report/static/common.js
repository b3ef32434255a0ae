// What every page needs. A page's scripts are joined into one module.

const $ = (selector) => document.querySelector(selector);
const all = (selector) => [...document.querySelectorAll(selector)];
const thousands = (number) => number.toLocaleString("en");
const fold = (text) => text.normalize("NFKC").toLowerCase();
const chosenKind = () => $("[name=kind]:checked").value;

/** Make an element from "tag.class.class". Strings become text nodes, and so are never markup. */
function make(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.flat(2).filter(Boolean));
  if (children.some((child) => typeof child === "string" && /[\u3040-\u30ff]/.test(child))) {
    element.lang = "ja";
  }
  return element;
}

/** Ask the viewer about a run, whose `address` is the path of its page. */
async function askViewer({ address }, path, query = {}, method = "GET") {
  const url = `${address}/${path}?${new URLSearchParams(query)}`;
  const response = await fetch(url, { method }).catch(() => {
    throw new Error("The viewer does not answer. Is `kurabe view` still running?");
  });
  const body = await response.json().catch(() => ({ problem: response.statusText }));
  if (!response.ok) throw new Error(body.problem);
  return body;
}

const inAddress = (name) => new URLSearchParams(location.search).get(name) ?? "";

/** Keep some values in the address. With `push`, Back returns to those that it had. */
function remember(values, push = false, hash = location.hash) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(values)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  url.hash = hash;
  if (url.href !== location.href) history[push ? "pushState" : "replaceState"](null, "", url);
}

/** The first key typed into a search is a step for Back, and the others are part of it. */
const isNewStep = (input) => input.id !== "search" || !inAddress("q");

function restoreKindAndSearch() {
  const kinds = all("[name=kind]");
  const kind = kinds.find(({ value }) => value === inAddress("kind")) ?? kinds[0];
  if (kind) kind.checked = true;
  $("#search").value = inAddress("q");
}

/** A browser may refuse storage to a file, and then the theme lasts for this page only. */
function storedTheme(chosen) {
  try {
    if (chosen) localStorage.setItem("kurabe-theme", chosen);
    return localStorage.getItem("kurabe-theme");
  } catch {
    return null;
  }
}

const { dataset } = document.documentElement;
if (storedTheme()) dataset.theme = storedTheme();
$("#theme").addEventListener("click", () => {
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
  storedTheme(dataset.theme);
});

document.addEventListener("click", ({ target }) => {
  if (!target.matches(".unfold")) return;
  for (const row of target.parentNode.querySelectorAll("tr[hidden]")) row.hidden = false;
  target.parentNode.focus({ preventScroll: true });
  target.remove();
});

for (const time of all("time")) {
  time.textContent = new Date(time.dateTime).toLocaleString([], {
    dateStyle: "medium",
    timeStyle: "short",
  });
}
