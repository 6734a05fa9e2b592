export const byId = (id) => document.getElementById(id);

/** Every element on the page is made here, and strings among `children` can only become text. */
export function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

export const button = (label, onclick, properties = {}) =>
  element("button", { type: "button", onclick, ...properties }, [label]);

/** Says something that belongs to no message, until it is clicked. */
export function notify(text) {
  Object.assign(byId("notice"), { textContent: text, hidden: !text, onclick: () => notify("") });
}

export function copyButton(getText) {
  // Browsers offer no clipboard to a page that comes over plain HTTP from another machine.
  const copy = element("button", { hidden: !navigator.clipboard }, ["Copy"]);
  copy.onclick = async () => {
    await navigator.clipboard.writeText(getText());
    copy.textContent = "Copied";
    setTimeout(() => (copy.textContent = "Copy"), 1200);
  };
  return copy;
}
