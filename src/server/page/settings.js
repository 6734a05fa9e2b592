// The settings outlive the tab, but for the key.

import { byId } from "./dom.js";

const form = document.querySelector("#settings form");

export const settings = () => Object.fromEntries(new FormData(form));

function save() {
  const { key, ...lasting } = settings();
  document.documentElement.dataset.theme = lasting.theme;
  localStorage.setItem("norma", JSON.stringify(lasting));
  sessionStorage.setItem("norma-key", key);
}

export function askForKey() {
  byId("settings").showModal();
  form.elements.key.focus();
}

/** Shows what a field that is left empty means. */
export function showDefaults(defaults) {
  for (const input of form.elements) input.placeholder = defaults[input.name] ?? input.placeholder;
}

const saved = { ...JSON.parse(localStorage.getItem("norma")), key: sessionStorage.getItem("norma-key") ?? "" };
for (const [name, value] of Object.entries(saved)) {
  if (form.elements[name]) form.elements[name].value = value;
}
save();
form.onchange = save;
byId("settings").addEventListener("close", save);
byId("open-settings").onclick = () => byId("settings").showModal();
