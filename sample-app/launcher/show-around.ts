import type { FlashSaleResult } from '../demo/flash-sale.service.js';
import { post } from '../demo/post.js';
import type { Replica } from '../demo/replicas.service.js';
import type { Settings } from '../settings.js';

export async function showAround(
  replicas: Replica[],
  { redisUrl, keyPrefix, databaseFile }: Omit<Settings, 'name'>,
  signal: AbortSignal,
): Promise<void> {
  const [first, second] = replicas.map((replica) => replica.url);
  signal.throwIfAborted();

  console.log('\nThe sample shop is running.\n');
  for (const { name, url, pid } of replicas) console.log(`  Replica ${name}  ${url}  (pid ${pid})`);
  // The host alone: the rest of the URL may hold a password.
  console.log(`  Redis      ${new URL(redisUrl).host}  (key prefix ${keyPrefix})`);
  console.log(`  Database   ${databaseFile}`);

  console.log('\nFlash sale over both replicas:\n');
  for (const locked of [false, true]) {
    const sale = await post<FlashSaleResult>(`${first}/demo/flash-sale`, { locked }, { signal });
    const outcome = sale.sold > sale.items ? `oversold by ${sale.sold - sale.items}` : 'none oversold';
    const label = locked ? 'with @Locked' : 'with no lock';
    console.log(`  ${label}  ${sale.orders} orders for ${sale.items} items: sold ${sale.sold}, ${outcome}`);
  }

  console.log(`
Try:

  Open ${first} to watch caches go stale and locks fail, and see what prevents it.
  curl -i ${first}/orders -H 'Idempotency-Key: basket-1' -H 'Content-Type: application/json' \\
    -d '{"productId":1}'                                # send it twice: one order
  curl -X POST ${first}/car-park/enter    # three spaces, shared by both replicas
  curl ${second}/car-park
  curl -i ${second}/shipping-quote         # 429 after five calls in ten seconds

Ctrl-C stops everything.`);
}
