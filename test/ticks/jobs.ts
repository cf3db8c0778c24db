import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { Cron, Interval, ScheduleModule } from '@nestjs/schedule';
import { OncePerTick, type OncePerTickOptions, RedissonModule, type RedissonOptions } from 'nestjs-redisson';
import type { JobContext } from '../support/spawn.js';

export interface Replica {
  redis: RedissonOptions;
  /** A cron expression or an interval. */
  schedule: string | number;
  options?: OncePerTickOptions;
  /** How far this process's clock is ahead. */
  skew?: number;
  /** Each run lasts until the signal `finish`. */
  slow?: boolean;
  /** The cron job is stopped, so that nothing but `callAt` calls it, not even the search for ticks at start-up. */
  disabled?: boolean;
}

let job: { bill(): Promise<void> };

/** Emits `ran` for each run, and closes the app at the signal `stop`. */
export async function schedule({ emit, signalled }: JobContext, replica: Replica) {
  const { redis, schedule, options = {}, skew = 0, slow, disabled = false } = replica;
  const { now } = Date;
  Date.now = () => now() + skew;
  const scheduled = typeof schedule === 'number' ? Interval(schedule) : Cron(schedule, { disabled });
  class Billing {
    @scheduled
    @OncePerTick(options)
    async bill() {
      emit('ran');
      if (slow) await signalled('finish');
    }
  }
  @Module({ imports: [RedissonModule.forRoot(redis), ScheduleModule.forRoot()], providers: [Billing] })
  class App {}
  const app = await NestFactory.createApplicationContext(App, { logger: ['error'] });
  job = app.get(Billing);
  void signalled('stop')
    .then(() => app.close())
    .then(() => emit('stopped'));
}

export function blockEventLoop(_: JobContext, millis: number) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, millis);
}

/** Calls the job as the scheduler would at that time. */
export function callAt(_: JobContext, time: number) {
  Date.now = () => time;
  return job.bill();
}
