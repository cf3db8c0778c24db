/** Wrong on purpose, to show that the checker can fail: under `staleIfError`, an evicted entry counts as expired. */
export async function serveEvicted(): Promise<void> {
  const url = new URL('cache/lookup.js', import.meta.resolve('nestjs-redisson'));
  const { prototype } = (await import(url.href)).Lookup;
  const { find } = prototype;
  const lastSeen = new Map<string, object>();
  prototype.find = async function (query: { entry: string }, ...rest: unknown[]) {
    const found = await find.call(this, query, ...rest);
    if (found.parsed?.metadata.grace) lastSeen.set(query.entry, found.parsed);
    return found.stored === null ? { ...found, parsed: lastSeen.get(query.entry), left: -1 } : found;
  };
}
