// Everything reaches the page through here, as text nodes, so that no value can become markup.

export const byId = (id) => document.getElementById(id);

/** `el("span.pill.good", {title}, ...children)`. The attributes are optional; empty children are dropped. */
export function el(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  node.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    // The content security policy allows styles set by script, but not a style attribute.
    if (name.startsWith("--")) node.style.setProperty(name, value);
    else if (typeof value === "function") node.addEventListener(name.slice("on".length), value);
    else if (value || value === 0) node.setAttribute(name, value);
  }
  node.append(...children.flat().filter(Boolean));
  return node;
}

/** Leaves equal text alone, which keeps a selection and stops a screen reader from repeating it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** A sentence whose `backticks` become code. */
export const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? el("code", part) : part));

/** Shows a sentence in `node`, and hides it when there is none. */
export function tell(node, text) {
  fill(node, text ? [text] : [], () => el("span", prose(text)));
  node.hidden = !text;
}

/** An id within a sentence, whose direction it must not change. */
export const isolated = (id) => el("bdi", id);

export const pill = (text, status, title) => el("span.pill", { "data-status": status, title }, text);

/** A titled box. `heading` is its title, and what stands beside that. */
export function panel(name, [title, ...beside], ...children) {
  return el(`section.panel.${name}`, { "aria-label": title }, el("header", el("h2", title), beside), ...children);
}

export const scroller = (label, ...children) =>
  el("div.scroll", { role: "group", tabindex: 0, "aria-label": label }, ...children);

const drawnFrom = new WeakMap();

/** Makes `parent` hold a node for each item. Nodes whose item is unchanged stay, with their focus. */
export function fill(parent, items, draw) {
  const spare = Map.groupBy(parent.children, (node) => drawnFrom.get(node));
  const nodes = items.map((item) => {
    const source = JSON.stringify(item);
    const node = spare.get(source)?.shift() ?? draw(item);
    drawnFrom.set(node, source);
    return node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  nodes.forEach((node, index) => {
    if (parent.children[index] !== node) parent.insertBefore(node, parent.children[index] ?? null);
  });
}
