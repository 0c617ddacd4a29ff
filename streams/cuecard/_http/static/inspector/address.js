// What is on screen lives in the address, so that it can be linked to, reloaded and gone back from.
// The first name is the page: `#session=ID&turn=3`, `#user=ID`, `#calls&from=2026-03-02`.

const NAMES = "call turn said at card now why memory scope owner user project id from to q ask collection file";
// Any other ampersand is part of an id that was typed by hand.
const BETWEEN = new RegExp(`&(?=(?:${NAMES.replaceAll(" ", "|")})(?:[=&]|$))`);

/** `true` gives a bare name, and empty values are left out. */
export function linkTo(address) {
  const given = Object.entries(address).filter(([, value]) => value || value === 0);
  const part = ([name, value]) => (value === true ? name : `${name}=${encodeURIComponent(value)}`);
  return `#${given.map(part).join("&")}`;
}

export function here() {
  const parts = location.hash.slice(1).split(BETWEEN).filter(Boolean);
  return Object.fromEntries(
    parts.map((part) => {
      const [, name, value] = part.match(/^([^=]*)(?:=(.*))?$/s);
      return [name, value === undefined || decoded(value)];
    }),
  );
}

function decoded(value) {
  try {
    return decodeURIComponent(value);
  } catch {
    return value; // typed by hand, with a bare percent sign
  }
}

/** The value, or "" for a name that is absent or bare. */
export const textOf = (value) => (typeof value === "string" ? value : "");

/** The page finds `news` in `history.state`. */
export function go(address, news) {
  history.pushState({ news }, "", linkTo(address));
  dispatchEvent(new Event("hashchange"));
}

/** Moves within a page, so that Back leaves the page and doesn't retrace each step. */
export function amend(changes) {
  history.replaceState(null, "", linkTo({ ...here(), ...changes }));
  dispatchEvent(new Event("hashchange"));
}

/** Where a memory can be changed. `owner` is `{scope, id}`. */
export const linkToMemory = ({ scope, id }, memory) =>
  linkTo(scope === "global" ? { knowledge: true, memory } : { [scope]: id, memory });
