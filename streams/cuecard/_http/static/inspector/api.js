// The HTTP API. Paths are relative, so that the inspector works behind a proxy's prefix.
// An owner is `{scope, id}`.

const KEY = "cuecard.key";
const READ_TIMEOUT_MS = 15_000;
const CHANGE_TIMEOUT_MS = 120_000;

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const keepKey = (key) => sessionStorage.setItem(KEY, key);
export const forgetKey = () => sessionStorage.removeItem(KEY);

/** `status` is undefined if the server gave no answer. */
class ApiError extends Error {
  constructor(message, status) {
    super(message);
    this.status = status;
  }
}

async function request(method, path, json) {
  const headers = { "Content-Type": "application/json" };
  if (hasKey()) headers.Authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const signal = AbortSignal.timeout(method === "GET" ? READ_TIMEOUT_MS : CHANGE_TIMEOUT_MS);
  const options = { method, headers, signal, body: json && JSON.stringify(json), cache: "no-store" };
  const response = await fetch(`v1/${path}`, options).catch(() => {
    throw new ApiError("the server can't be reached");
  });
  if (response.status === 204) return null;
  const body = await response.json().catch(() => null);
  if (response.ok && body) return body;
  throw new ApiError(body?.detail ?? `the server answered ${response.status}`, response.status);
}

function get(path, parameters = {}) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value || value === 0));
  return request("GET", query.size ? `${path}?${query}` : path);
}

function segment(id) {
  // A browser resolves these, so that deleting the memory ".." would erase its owner.
  if (id === "." || id === "..") throw new ApiError(`a browser can't put the id "${id}" in a path`, 400);
  return encodeURIComponent(id);
}

const pathOf = ({ scope, id }) => (scope === "global" ? "global" : `${scope}s/${segment(id)}`);

/** As bodies and filters name an owner. */
export const fieldsOf = ({ scope, id }) => (scope === "global" ? {} : { [`${scope}_id`]: id });

/** Follows `next` until there are `most` of `field`. Gives the last page, with all of them. */
async function paged(path, field, parameters, most, pageSize) {
  const items = [];
  let page;
  do {
    page = await get(path, { ...parameters, limit: Math.min(pageSize, most - items.length), cursor: page?.next });
    items.push(...page[field]);
  } while (page.next && items.length < most);
  return { ...page, [field]: items };
}

export const readKey = () => get("key");

export const listSessions = async (limit) => (await get("sessions", { limit })).sessions;
export const readSession = async (id) => get(`sessions/${segment(id)}`);
export const askWhyNot = async (id, parameters) => get(`sessions/${segment(id)}/why-not`, parameters);
export const publish = (event) => request("POST", "events", event);

export const listCalls = (filter, most) => paged("calls", "calls", filter, most, 100);
export const readCall = async (id, call) => get(`calls/${segment(id)}`, { call });

export const listMemories = async (owner, most) => paged(`${pathOf(owner)}/memories`, "memories", {}, most, 1000);
export const searchMemories = async (query) => (await request("POST", "memories/search", query)).memories;
export const addMemory = (owner, memory) =>
  request("POST", "memories", [{ ...memory, ...fieldsOf(owner), scope: owner.scope }]);
export const changeMemory = async (owner, id, change) =>
  request("PATCH", `${pathOf(owner)}/memories/${segment(id)}`, change);
export const deleteMemory = async (owner, id) => request("DELETE", `${pathOf(owner)}/memories/${segment(id)}`);

export const readProfile = async (owner, feature) => get(`${pathOf(owner)}/profile`, { feature });
export const mergeUser = async (owner, into) => request("POST", `${pathOf(owner)}/merge`, { into });
export const eraseOwner = async (owner) => request("DELETE", pathOf(owner));

export const listCollections = async () => (await get("collections")).collections;
export const listCollection = async (name, most) => paged(`collections/${segment(name)}`, "memories", {}, most, 1000);

/** `crypto.randomUUID` is missing on plain HTTP beyond loopback. */
export const randomId = () => crypto.getRandomValues(new Uint32Array(1))[0].toString(36);
