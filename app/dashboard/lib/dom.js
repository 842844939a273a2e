// Elements are built from nodes, never from markup, so that users' text stays text.

/** `h("a.button", { href, onclick }, "Open")`. The properties may be left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), classes, children);
}

export function svg(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), classes, children);
}

/** Replaces an element's content. Whatever had the keyboard's focus hands it to its successor. */
export function show(element, ...children) {
  const focused = element.contains(document.activeElement) && document.activeElement;
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  if (!focused) return;
  const successor = [...element.querySelectorAll(focused.tagName)].find(
    ({ href, textContent }) => href === focused.href && textContent === focused.textContent,
  );
  if (successor) focusOn(successor);
}

export function focusOn(element) {
  if (element.tabIndex < 0) element.tabIndex = -1; // as an attribute, it makes a heading focusable
  element.focus({ preventScroll: true });
}

function build(element, classes, children) {
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  if (classes.length) element.classList.add(...classes);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style") {
      for (const rule of Object.entries(value)) element.style.setProperty(...rule);
    } else if (isPresent(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

function isPresent(value) {
  return value !== undefined && value !== null && value !== false;
}
