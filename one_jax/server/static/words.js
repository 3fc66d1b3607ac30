// Numbers and names as the page writes them.

/** @param {string} path */
export const fileName = (path) => path.split(/[\\/]/).at(-1) ?? "";
/** @type {(count: number, noun: string) => string} */
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
/** @param {number} share */
export const percent = (share) => `${Math.round(100 * share)}%`;
/** @param {number} count */
export const bytes = (count) => (count < 1e6 ? `${Math.ceil(count / 1e3)} kB` : `${(count / 1e6).toFixed(1)} MB`);
/** @param {string} time */
export const moment = (time) => new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });

// Making one is slow, and every month is named whenever the grid is drawn.
const MONTHS = new Intl.DateTimeFormat(undefined, { year: "numeric", month: "long" });

/** @param {string} month As in 2019-07. */
export function monthName(month) {
  const date = new Date(`${month}-15T12:00`);
  return Number.isNaN(+date) ? "No date" : MONTHS.format(date);
}

/** @param {number} seconds */
export function clock(seconds) {
  const text = new Date(1000 * Math.round(seconds)).toISOString().slice(11, 19);
  return text.replace(/^00:/, "").replace(/^0/, "");
}

/** @param {{time?: number | null, until?: number | null, page?: number | null}} place */
export function placeName({ time, until, page }) {
  if (time == null) return page ? `page ${page}` : "";
  return until == null ? `at ${clock(time)}` : `from ${clock(time)} to ${clock(until)}`;
}
