// Building the page. A string only ever becomes a text node, so what agents wrote stays text.

// Control characters, and marks that reverse the direction of text, could hide part of a command.
const visible = (text) => text.replace(/[^\P{Cc}\n\t]|[\u202a-\u202e\u2066-\u2069]/gu, (mark) => (mark === "\r" ? "␍" : "\ufffd"));

export function h(selector, properties, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = Object.assign(document.createElement(tag || "div"), properties);
  element.classList.add(...classes);
  for (const child of children.flat().filter(Boolean)) element.append(typeof child === "string" ? visible(child) : child);
  return element;
}

// Makes `parent` hold these parts, each a key and a function that builds it. One whose key it holds already is left
// alone, with its focus, its draft and its frame.
export function show(parent, parts) {
  const keys = new Set(parts.map(([key]) => key));
  const kept = new Map([...parent.children].map((child) => [child.partKey, child]));
  for (const child of Array.from(parent.children)) if (!keys.has(child.partKey)) child.remove();
  let next = parent.firstChild;
  for (const [key, build] of parts) {
    const element = kept.get(key) ?? Object.assign(build(), { partKey: key });
    if (element === next) next = next.nextSibling;
    else parent.insertBefore(element, next);
  }
}
