// Talks to the server, and keeps a view's state in the address.

export function query(options) {
  const given = Object.entries(options).filter(([, value]) => value || value === 0);
  return new URLSearchParams(given).toString();
}

export async function request(method, path, options = {}, body = undefined) {
  const isJson = body && !(body instanceof Blob);
  const response = await fetch(`api/${path}?${query(options)}`, {
    method,
    body: isJson ? JSON.stringify(body) : body,
    headers: isJson ? { "Content-Type": "application/json" } : {},
  }).catch(() => {
    throw new Error("The server does not answer. Is one-jax serve still running?");
  });
  if (response.ok) return response;
  throw new Error((await response.json().catch(() => ({}))).error ?? response.statusText);
}

export const api = async (...given) => (await request(...given)).json();
export const thumbnail = (id, large) => `api/images/${id}/thumbnail${large ? "?large=1" : ""}`;
export const address = (view, state = {}) => `#${view}?${query(state)}`;

export function go(view, state) {
  location.hash = address(view, state);
}
