// Talks to the server.

/** @typedef {Record<string, string | number | boolean | null | undefined | (string | number)[]>} Query */

/** `epoch` rises when the server answers again, and whatever had failed is then asked again. */
export const connection = { isDown: false, epoch: 0 };

export class Failure extends Error {
  isUnanswered = false;

  /** @param {string} message @param {boolean} mayPass Whether another try may help. */
  constructor(message, mayPass = false) {
    super(message);
    this.mayPass = mayPass;
  }
}

/** The server's remedies are for the command line. The page offers its own. @param {string} message */
export function plain(message) {
  const parts = message.replace(/, which (--|\w+=).*/, "").split("; ");
  const text = parts.filter((part, place) => !place || !/--\w|\w=|one-jax |X0|\w\(|spelt/.test(part)).join("; ");
  return `${/^[a-z]+ /.test(text) ? text[0].toUpperCase() + text.slice(1) : text}${text.endsWith(".") ? "" : "."}`;
}

/** @param {Query} options */
export function query(options) {
  const pairs = Object.entries(options).flatMap(([name, given]) => [given].flat().map((value) => [name, value]));
  const given = pairs.filter(([, value]) => value || value === 0);
  return new URLSearchParams(given.map((pair) => pair.map(String))).toString();
}

/** @type {(method: string, path: string, options?: Query, body?: object) => Promise<Response>} */
export async function request(method, path, options = {}, body = undefined) {
  const isJson = body && !(body instanceof Blob);
  const response = await fetch(`api/${path}?${query(options)}`, {
    method,
    body: isJson ? JSON.stringify(body) : /** @type {Blob | undefined} */ (body),
    headers: isJson ? { "Content-Type": "application/json" } : {},
  }).catch(() => undefined);
  if (response?.ok) return response;
  if (!response || response.status === 503) connection.isDown = true;
  if (!response) throw Object.assign(new Failure("The server does not answer.", true), { isUnanswered: true });
  if (response.status === 401) throw new Failure("The server was started anew. Open the address that it printed.");
  const { error = response.statusText } = await response.json().catch(() => ({}));
  if (response.status === 422) throw new Failure("Something in this page's address is not valid.");
  throw new Failure(plain(error), response.status >= 500 || response.status === 409);
}

/** @type {(...given: Parameters<typeof request>) => Promise<any>} */
export const api = async (...given) => (await request(...given)).json();
