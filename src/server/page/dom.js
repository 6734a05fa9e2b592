/** Every element on the page is made here, and strings among `children` can only become text. */
export function element(tag, properties = {}, children = []) {
  const node = Object.assign(document.createElement(tag), properties);
  for (const child of children) node.append(child);
  return node;
}

export function copyButton(getText) {
  // Browsers offer no clipboard to a page that comes over plain HTTP from another machine.
  const button = element("button", { hidden: !navigator.clipboard }, ["Copy"]);
  button.onclick = async () => {
    await navigator.clipboard.writeText(getText());
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1200);
  };
  return button;
}
