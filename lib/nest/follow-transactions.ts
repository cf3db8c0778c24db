import type { DiscoveryService } from '@nestjs/core';
import { followClientsIn } from '../integrations/databases/index.js';
import type { AppClients } from './app-clients.js';

/** Follows every database client among the app's providers. A transaction covers all clients, so any of them can turn this off. */
export function followTransactions({ all }: AppClients, discovery: DiscoveryService): void {
  if (all.every(({ runtime }) => runtime.settings.followTransactions))
    followClientsIn(discovery.getProviders().map(({ instance }): unknown => instance));
}
