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

$("#theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  dataset.theme = (dataset.theme ?? system) === "dark" ? "light" : "dark";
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
