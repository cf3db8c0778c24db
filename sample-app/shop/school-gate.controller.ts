import { ConflictException, Controller, Get, Logger, Post } from '@nestjs/common';
import {
  ClientClosedError,
  type CountDownLatch,
  RedissonClient,
  RedisUnavailableError,
} from 'nestjs-redisson';
import { setTimeout as sleep } from 'node:timers/promises';
import { Database } from './database.js';

const CLASSES = 5;

interface School {
  classes: number;
  inside: number;
  locked: boolean;
}

/** A count-down latch: the gate is locked once all five classes have left, through either replica. */
@Controller('school-gate')
export class SchoolGateController {
  private readonly inside: CountDownLatch;

  constructor(
    redisson: RedissonClient,
    private readonly db: Database,
  ) {
    this.inside = redisson.getCountDownLatch('school-gate');
  }

  @Get()
  async state(): Promise<School> {
    const inside = await this.inside.getCount();
    const gate = await this.db.selectFrom('gate').select('locked').executeTakeFirstOrThrow();
    return { classes: CLASSES, inside, locked: inside === 0 && gate.locked === 1 };
  }

  @Post('open')
  async open(): Promise<School> {
    await this.db.updateTable('gate').set({ locked: 0 }).execute();
    const opened = await this.inside.trySetCount(CLASSES).catch((error: unknown) => {
      // Redis may yet run a call that it did not answer. If it never does, the caretaker finds the school empty.
      this.callCaretaker();
      throw error;
    });
    if (!opened) throw new ConflictException('The gate is already open');
    this.callCaretaker();
    return this.state();
  }

  @Post('leave')
  async leave(): Promise<School> {
    await this.inside.countDown();
    return this.state();
  }

  /** Answers when the last class has left, or with `locked: false` after 30 seconds. */
  @Post('lock')
  async lock(): Promise<{ locked: boolean }> {
    return { locked: await this.inside.await({ waitTime: '30s' }) };
  }

  private callCaretaker(): void {
    this.lockWhenEmpty().catch((error: unknown) => {
      if (!(error instanceof ClientClosedError)) Logger.error(error);
    });
  }

  /** An outage of Redis ends a wait, so it waits again. */
  private async lockWhenEmpty(): Promise<void> {
    for (;;) {
      try {
        await this.inside.await();
        break;
      } catch (error) {
        if (!(error instanceof RedisUnavailableError)) throw error;
        await sleep(500);
      }
    }
    await this.db.updateTable('gate').set({ locked: 1 }).execute();
  }
}
