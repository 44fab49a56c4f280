// Building elements. A string always becomes a text node, so nothing that a user typed is ever parsed as markup.

/** `h("a.button.primary", { href, onclick }, "Text", child)`. Null, undefined and false are left out. */
export function h(selector, ...contents) {
  return build((tag) => document.createElement(tag), selector, contents);
}

export function svg(selector, ...contents) {
  return build((tag) => document.createElementNS("http://www.w3.org/2000/svg", tag), selector, contents);
}

export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(isPresent));
  return element;
}

/** Scrolls just far enough to show `element`, for what appears outside the screen. */
export function reveal(element) {
  element.scrollIntoView({ block: "nearest" });
}

/** Calls `task` once, when `element` comes near the screen. */
export function whenInView(element, task) {
  const observer = new IntersectionObserver(
    (entries) => {
      if (!entries.some(({ isIntersecting }) => isIntersecting)) return;
      observer.disconnect();
      task();
    },
    { rootMargin: "50%" },
  );
  observer.observe(element);
}

function build(create, selector, contents) {
  const [tag, ...classes] = selector.split(".");
  const element = create(tag);
  if (classes.length) element.classList.add(...classes);
  const attributes = contents[0]?.constructor === Object ? contents.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (!isPresent(value)) continue;
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name === "style")
      Object.assign(element.style, value); // the policy forbids the attribute itself
    else element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, contents);
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}
