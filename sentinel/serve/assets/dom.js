// Builds elements, and brings the ones on screen up to date. Strings only ever become text nodes.

const PROPERTIES = ["key", "stays", "model", "onclick", "oninput", "onsubmit"];

/** `h("a.button", {href}, "text", child)`. Falsy attributes and children are left out, but for 0. */
export function h(selector, ...rest) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes.filter(Boolean));
  const attributes = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (PROPERTIES.includes(name)) element[name] = value;
    else if (name === "vars") for (const pair of Object.entries(value)) element.style.setProperty(...pair);
    else if (isShown(value)) element.setAttribute(name, value);
  }
  element.append(...rest.flat(Infinity).filter(isShown));
  return element;
}

function isShown(value) {
  return Boolean(value) || value === 0;
}

/** Makes `parent` look like `wanted`. What stays keeps its focus, selection, typed text and charts. */
export function patch(parent, wanted) {
  const focused = document.activeElement;
  patchChildren(parent, wanted);
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const spare = Map.groupBy(parent.childNodes, identity);
  const children = [...wanted.childNodes].map((fresh) => {
    const old = spare.get(identity(fresh))?.shift();
    return old ? patchNode(old, fresh) : fresh;
  });
  for (const unused of spare.values()) for (const node of unused) node.remove();
  let next = parent.firstChild;
  for (const child of children) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function identity(node) {
  return `${node.nodeName} ${node.classList?.[0]} ${node.key}`;
}

function patchNode(old, fresh) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  if (fresh.stays) return old;
  if (old.localName === "series-chart") return Object.assign(old, { model: fresh.model });
  for (const { name } of [...old.attributes]) if (name !== "open" && !fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === "style") old.style.cssText = value; // the content security policy forbids it as an attribute
    else old.setAttribute(name, value);
  }
  for (const name of PROPERTIES) old[name] = fresh[name];
  patchChildren(old, fresh);
  return old;
}
