// Times and numbers, for people. Dates are written as the card writes them.

const shifted = (at, minutes) => new Date(new Date(at).getTime() + minutes * 60_000).toISOString();
const local = (at) => shifted(at, -new Date(at).getTimezoneOffset());

export const clock = (at) => local(at).slice(11, 19);

export const day = (at) => local(at).slice(0, 10);

export const moment = (at) => `${day(at)} ${clock(at).slice(0, 5)}`;

/** Where it happened, and not where the reader is, so that it agrees with the card. */
export const memoryDay = ({ at, utc_offset }) => shifted(at, utc_offset ?? 0).slice(0, 10);

export const ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

export function duration(from, to) {
  const seconds = Math.max(0, Math.round((Date.parse(to) - Date.parse(from)) / 1000));
  return seconds < 60 ? `${seconds} s` : `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
}

export const number = (value) => value.toLocaleString("en");

export const count = (value, one, many = `${one}s`) => `${number(value)} ${value === 1 ? one : many}`;

export const memoryCount = (value) => count(value, "memory", "memories");

export const milliseconds = (value) => value.toFixed(value < 100 ? 1 : 0);

export const sentence = (text) => text.charAt(0).toUpperCase() + text.slice(1) + (/[.?!]$/.test(text) ? "" : ".");
