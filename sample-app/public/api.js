/** Longer than the 5 s after which the shop itself reports that Redis is silent. */
const TIMEOUT_MS = 8_000;

/** Its message names the cause, in words that can end a sentence on the page. */
class RequestError extends Error {
  constructor(message, { status, code, retryAfter } = {}) {
    super(message);
    Object.assign(this, { status, code, retryAfter });
  }

  /** A request that the shop or Redis did not answer may still take effect. */
  get isUnanswered() {
    return !this.status || this.code === 'REDIS_UNAVAILABLE';
  }
}

async function request(path, options) {
  let response, body;
  try {
    response = await fetch(path, options);
    body = await response.json();
  } catch {
    throw new RequestError('The shop did not answer');
  }
  if (response.ok) return body;
  const { message, code } = body;
  throw new RequestError(
    code === 'REDIS_UNAVAILABLE' ? 'Redis did not answer' : String(message).replace(/\.$/, ''),
    { status: response.status, code, retryAfter: Number(response.headers.get('retry-after')) },
  );
}

export const get = (path) => request(path, { signal: AbortSignal.timeout(TIMEOUT_MS) });

/** @param signal Replaces the timeout. Slow work passes its own, or `null`. */
export function post(path, body = {}, signal = AbortSignal.timeout(TIMEOUT_MS)) {
  const headers = { 'content-type': 'application/json' };
  return request(path, { method: 'POST', headers, body: JSON.stringify(body), signal });
}

export const sleep = (millis) => new Promise((resolve) => setTimeout(resolve, millis));
