import { ConflictException, Controller, Get, Post } from '@nestjs/common';
import { type CountDownLatch, RedissonClient } from 'nestjs-redisson';

const CLASSES = 5;

interface School {
  classes: number;
  inside: number;
}

/** A count-down latch: the gate is locked once all five classes have left, through either replica. */
@Controller('school-gate')
export class SchoolGateController {
  private readonly inside: CountDownLatch;

  constructor(redisson: RedissonClient) {
    this.inside = redisson.getCountDownLatch('school-gate');
  }

  @Get()
  async state(): Promise<School> {
    return { classes: CLASSES, inside: await this.inside.getCount() };
  }

  @Post('open')
  async open(): Promise<School> {
    if (!(await this.inside.trySetCount(CLASSES))) throw new ConflictException('The gate is already open');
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
}
