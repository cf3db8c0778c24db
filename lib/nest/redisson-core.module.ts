import {
  Global,
  Inject,
  Module,
  type NestModule,
  type OnApplicationBootstrap,
  type OnModuleInit,
} from '@nestjs/common';
import {
  APP_INTERCEPTOR,
  ApplicationConfig,
  DiscoveryModule,
  DiscoveryService,
  HttpAdapterHost,
} from '@nestjs/core';
import { followClientsIn } from '../integrations/databases/index.js';
import { AppClients } from './app-clients.js';
import { endWaitsOnDisconnect } from './disconnects.js';
import { HttpErrors } from './errors/http-errors.js';
import { mapMessageErrors } from './errors/messages.js';
import { prepareIdempotentRoutes } from './idempotent/routes.js';
import { loadMicroservices, loadWebsockets } from './optional-peers.js';
import { RedissonHealthIndicator } from './redisson.health.js';
import { startJobs } from './schedule/start-jobs.js';
import { isolateClientProxies } from './scopes/client-proxies.js';
import { detachEventListeners } from './scopes/event-listeners.js';
import { checkHandlers } from './skippable-methods.js';
import { checkDerivedNames, checkEvictionNeeds, checkSameServer } from './start-up-checks.js';
import { HEALTH_INDICATOR } from './tokens.js';

/** What an app has once, however many clients it has. */
@Global()
@Module({
  imports: [DiscoveryModule],
  providers: [
    AppClients,
    RedissonHealthIndicator,
    { provide: HEALTH_INDICATOR, useExisting: RedissonHealthIndicator },
    {
      provide: APP_INTERCEPTOR,
      inject: [AppClients, HttpAdapterHost, ApplicationConfig],
      useFactory: (clients: AppClients, adapterHost: HttpAdapterHost, config: ApplicationConfig) => {
        const errors = new HttpErrors(clients, adapterHost);
        // Nest tries filters from the last to the first. As an APP_FILTER, ours would beat some of the app's.
        config.getGlobalFilters().unshift(errors);
        return errors;
      },
    },
  ],
  exports: [AppClients, RedissonHealthIndicator, HEALTH_INDICATOR],
})
export class RedissonCoreModule implements NestModule, OnModuleInit, OnApplicationBootstrap {
  constructor(
    @Inject(AppClients) private readonly clients: AppClients,
    @Inject(DiscoveryService) private readonly discovery: DiscoveryService,
    @Inject(HttpAdapterHost) private readonly adapterHost: HttpAdapterHost,
  ) {}

  /** Nest calls this before it registers any module's middleware or routes. */
  configure(): void {
    prepareIdempotentRoutes(this.discovery);
    if (this.clients.all.some(({ runtime }) => runtime.settings.abortOnDisconnect))
      endWaitsOnDisconnect(this.adapterHost.httpAdapter);
  }

  onModuleInit(): Promise<void> {
    return this.closeOnFailure(this.prepare());
  }

  onApplicationBootstrap(): Promise<void> {
    return this.closeOnFailure(this.start());
  }

  /** Nest runs no shutdown hook after a failed start, and open connections would keep the process alive. */
  private async closeOnFailure(step: Promise<void>): Promise<void> {
    try {
      await step;
    } catch (error) {
      await this.clients.close();
      throw error;
    }
  }

  private async prepare(): Promise<void> {
    followTransactions(this.clients, this.discovery);
    detachEventListeners(this.discovery);
    checkHandlers(this.discovery);
    // An app without HTTP has not been through configure().
    prepareIdempotentRoutes(this.discovery);
    checkDerivedNames(this.clients, this.discovery);
    await checkSameServer(this.clients);
    await checkEvictionNeeds(this.clients, this.discovery);
    const microservices = await loadMicroservices();
    if (microservices) isolateClientProxies(microservices);
    if (this.clients.mapsErrors) mapMessageErrors(microservices, await loadWebsockets());
  }

  private async start(): Promise<void> {
    // Some providers make their client in onModuleInit.
    followTransactions(this.clients, this.discovery);
    await startJobs(this.discovery, this.clients.all[0]!.runtime);
  }
}

/** Follows every database client among the app's providers. A transaction covers all clients, so any of them can turn this off. */
function followTransactions({ all }: AppClients, discovery: DiscoveryService): void {
  if (all.every(({ runtime }) => runtime.settings.followTransactions))
    followClientsIn(discovery.getProviders().map(({ instance }): unknown => instance));
}
