export const SECURITY = {
  "mutual-tls": "mutual TLS",
  tls: "TLS",
  passthrough: "passthrough",
  plaintext: "plaintext",
  refused: "refused",
};

// "tag.class.class". A child that is a string becomes text, and so never markup.
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  element.classList.add(...classes);
  element.append(...children.flat(Infinity).filter(Boolean));
  return element;
}

export const badge = (security) => make(`span.badge.${security}`, SECURITY[security]);

export const counted = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const lifeLeft = (days) => (days < 0 ? "expired" : counted(days, "day"));

export const percent = (share) => (share < 1 ? `${+(share * 100).toPrecision(3)}%` : "");
