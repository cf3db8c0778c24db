import { HttpException } from '@nestjs/common';

/** A refusal is thrown as the other replica gave it, so that its cause reaches the page. */
export async function post<Answer>(
  url: string,
  body: object = {},
  { signal, headers }: { signal?: AbortSignal; headers?: Record<string, string> } = {},
): Promise<Answer> {
  const response = await fetch(url, {
    method: 'POST',
    headers: { 'content-type': 'application/json', ...headers },
    body: JSON.stringify(body),
    signal,
  });
  const answer = (await response.json()) as object;
  if (!response.ok) throw new HttpException(answer, response.status);
  return answer as Answer;
}
