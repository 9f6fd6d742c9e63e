// Light or dark: the system's choice, unless the button has been used.

import { byId } from "./dom.js";

const THEMES = ["auto", "dark", "light"];
const button = byId("theme");

function apply(theme) {
  document.documentElement.dataset.theme = theme;
  button.textContent = `Theme: ${theme}`;
}

button.addEventListener("click", () => {
  const next = THEMES[(THEMES.indexOf(document.documentElement.dataset.theme) + 1) % THEMES.length];
  apply(next);
  localStorage.setItem("levee-theme", next);
});
apply(localStorage.getItem("levee-theme") ?? "auto");
