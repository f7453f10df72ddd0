// Asks the server. Every address is relative, and so carries the page's token.
import { state } from "./state.js";

/** The server's refusal, in the command line's words. Status 0 says that it is gone. */
export class Refusal extends Error {
  constructor(status, { message, advice = "" }) {
    super(message);
    Object.assign(this, { status, advice });
  }
}

export const GONE = 0;
const ANOTHER_RUN = 403; // has taken the port, and has another token
export const OUTDATED = 409;
export const STOPPED = 499;

export async function request(method, path, body) {
  const sent = body === undefined || body instanceof Blob ? body : JSON.stringify(body);
  const response = await fetch(`api/${path}`, { method, body: sent }).catch(() => null);
  if (!response || response.status === ANOTHER_RUN)
    throw new Refusal(GONE, { message: "sonosweep has stopped." });
  if (response.ok) return response;
  const fault = { message: "sonosweep met a fault of its own." };
  throw new Refusal(response.status, await response.json().catch(() => fault));
}

export const ask = async (...what) => (await request(...what)).json();
export const inStudy = (path) => `studies/${state.study}/${path}`;
