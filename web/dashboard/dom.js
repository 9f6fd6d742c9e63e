// Builds and updates elements. A string only ever becomes a text node or an attribute's value.

const SVG = "http://www.w3.org/2000/svg";

export const byId = (id) => document.getElementById(id);

/** `tag` may carry classes, as in "td.number". Attributes that start with "--" are custom properties. */
export const html = (tag, ...rest) => fill((name) => document.createElement(name), tag, rest);
export const svg = (tag, ...rest) => fill((name) => document.createElementNS(SVG, name), tag, rest);

function fill(create, tag, rest) {
  const [name, ...classes] = tag.split(".");
  const element = create(name);
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (value == null || value === false) continue;
    if (key.startsWith("--")) element.style.setProperty(key, value);
    else element.setAttribute(key, value);
  }
  element.append(...nodes(rest));
  return element;
}

function nodes(children) {
  const shown = children.flat(Infinity).filter((child) => child != null && child !== false);
  return shown.map((child) => (child instanceof Node ? child : document.createTextNode(child)));
}

/** Makes `parent` hold `children` by changing only what differs, so that focus, selection and scrolling stay. */
export function render(parent, ...children) {
  const wanted = nodes(children);
  wanted.forEach((node, index) => {
    const present = parent.childNodes[index];
    if (!present) parent.append(node);
    else if (present.nodeName !== node.nodeName) present.replaceWith(node);
    else if (!present.isEqualNode(node)) patch(present, node);
  });
  while (parent.childNodes.length > wanted.length) parent.lastChild.remove();
}

function patch(present, node) {
  if (node instanceof Text) {
    present.data = node.data;
    return;
  }
  for (const name of present.getAttributeNames()) {
    if (!node.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of node.attributes) {
    // The page's policy forbids the attribute, but not the object.
    if (name === "style") present.style.cssText = value;
    else if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  render(present, [...node.childNodes]);
}
