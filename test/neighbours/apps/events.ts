// A locked method takes 10 from 100 and announces it. Each kind of listener takes 1 under the same lock.
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable, Module, Scope } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  AggregateRoot,
  CommandHandler,
  CqrsModule,
  EventBus,
  EventPublisher,
  EventsHandler,
  ofType,
  Saga,
} from '@nestjs/cqrs';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { currentHold, Locked, RedissonModule, unitOfWork } from 'nestjs-redisson';
import { map } from 'rxjs';

const { url } = JSON.parse(process.argv[2]!);

@Injectable()
class Account {
  balance = 100;
  charged = () => {};

  @Locked('account', { waitTime: '10s' })
  async withdraw(announce: () => unknown) {
    const balance = this.balance;
    await announce();
    // Time for a listener that has wrongly entered to read the same balance.
    await sleep(20);
    this.balance = balance - 10;
  }

  @Locked('account', { waitTime: '10s' })
  async chargeFee() {
    const balance = this.balance;
    await sleep(40);
    this.balance = balance - 1;
    this.charged();
  }
}

class Withdrawn {}
class Overdrawn {}
class ChargeFee {}
class Ledger extends AggregateRoot {}

@Injectable()
class Listeners {
  @Inject(Account) account!: Account;

  @OnEvent('withdrawn')
  @OnEvent('deferred', { async: true })
  @OnEvent('promised', { async: true, promisify: true })
  charge() {
    return this.account.chargeFee();
  }

  @Saga()
  fees = (events) =>
    events.pipe(
      ofType(Overdrawn),
      map(() => new ChargeFee()),
    );
}

@Injectable({ scope: Scope.REQUEST })
class ScopedListener {
  @Inject(Account) account!: Account;

  @OnEvent('scoped')
  charge() {
    return this.account.chargeFee();
  }
}

@EventsHandler(Withdrawn)
@CommandHandler(ChargeFee)
class Handlers {
  @Inject(Account) account!: Account;
  handle = () => this.account.chargeFee();
  execute = () => this.account.chargeFee();
}

@Module({
  imports: [RedissonModule.forRoot({ url }), EventEmitterModule.forRoot(), CqrsModule.forRoot()],
  providers: [Account, Listeners, ScopedListener, Handlers],
})
class AppModule {}

async function main() {
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const [account, emitter, bus] = [app.get(Account), app.get(EventEmitter2), app.get(EventBus)];

  async function balanceAfter(work: () => Promise<unknown>) {
    account.balance = 100;
    await Promise.all([new Promise<void>((resolve) => (account.charged = resolve)), work()]);
    return account.balance;
  }
  const announcing = (announce: () => unknown) => balanceAfter(() => account.withdraw(announce));
  const ledger = app.get(EventPublisher).mergeObjectContext(new Ledger());

  const balances = {
    emit: await announcing(() => emitter.emit('withdrawn')),
    requestScoped: await announcing(() => emitter.emit('scoped')),
    deferred: await announcing(() => emitter.emitAsync('deferred')),
    publish: await announcing(() => bus.publish(new Withdrawn())),
    aggregate: await announcing(() => (ledger.apply(new Withdrawn()), ledger.commit())),
    saga: await announcing(() => bus.publishAll([new Overdrawn()])),
  };

  const seen = async (event: string) => {
    let balance;
    await announcing(async () => (await emitter.emitAsync(event), (balance = account.balance)));
    return balance;
  };
  const awaited = [await seen('withdrawn'), await seen('promised')];

  let beforeCommit;
  await balanceAfter(() =>
    unitOfWork(async () => {
      await account.withdraw(() => emitter.emit('withdrawn'));
      await sleep(100);
      beforeCommit = account.balance;
    }),
  );

  const listener = () => {};
  emitter.on('removable', listener, { async: true }).off('removable', listener);

  let publisherHeld;
  bus.publisher = { publish: () => (publisherHeld = currentHold()?.name) };
  await account.withdraw(() => bus.publish(new Withdrawn()));

  const listeners = emitter.listenerCount('removable');
  await app.close();
  console.log(JSON.stringify({ balances, awaited, beforeCommit, listeners, publisherHeld }));
}

void main();
