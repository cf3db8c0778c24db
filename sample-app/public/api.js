/** Its message names the cause, in words that can end a sentence on the page. */
class RequestError extends Error {
  constructor(message, { status, code, retryAfter } = {}) {
    super(message);
    Object.assign(this, { status, code, retryAfter });
  }
}

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new RequestError('The shop did not answer');
  });
  if (response.ok) return response;
  const { message, code } = await response.json();
  throw new RequestError(
    code === 'REDIS_UNAVAILABLE' ? 'Redis did not answer' : String(message).replace(/\.$/, ''),
    {
      status: response.status,
      code,
      retryAfter: Number(response.headers.get('retry-after')),
    },
  );
}

export const get = async (path) => (await request(path)).json();

export const getText = async (path, signal) => (await request(path, { signal })).text();

export async function post(path, body = {}, signal) {
  const headers = { 'content-type': 'application/json' };
  return (await request(path, { method: 'POST', headers, body: JSON.stringify(body), signal })).json();
}
