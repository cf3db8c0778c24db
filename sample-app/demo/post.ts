export async function post<Answer>(url: string, body: object = {}, signal?: AbortSignal): Promise<Answer> {
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json' },
    body: JSON.stringify(body),
    signal,
  });
  const answer: unknown = await response.json();
  if (!response.ok) throw new PostError(url, response.status);
  return answer as Answer;
}

export class PostError extends Error {
  constructor(
    url: string,
    readonly status: number,
  ) {
    super(`POST ${url} answered ${status}`);
  }
}
