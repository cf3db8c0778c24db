import { ConflictException, Controller, Get, type OnModuleInit, Post } from '@nestjs/common';
import { Locked, RedissonClient, type Semaphore } from 'nestjs-redisson';

const SPACES = 3;

interface CarPark {
  spaces: number;
  free: number;
}

/** A semaphore: a car may enter through one replica and leave through the other. */
@Controller('car-park')
export class CarParkController implements OnModuleInit {
  private readonly spaces: Semaphore;

  constructor(redisson: RedissonClient) {
    this.spaces = redisson.getSemaphore('car-park');
  }

  async onModuleInit(): Promise<void> {
    // Only the first replica to start sets the number.
    await this.spaces.trySetPermits(SPACES);
  }

  @Get()
  async state(): Promise<CarPark> {
    return { spaces: SPACES, free: await this.spaces.availablePermits() };
  }

  @Post('enter')
  async enter(): Promise<CarPark> {
    if (!(await this.spaces.tryAcquire())) throw new ConflictException('The car park is full');
    return this.state();
  }

  /** A semaphore has no upper bound, so the check and the release share a lock. */
  @Post('leave')
  @Locked('car-park-exit')
  async leave(): Promise<CarPark> {
    if ((await this.spaces.availablePermits()) >= SPACES)
      throw new ConflictException('The car park is empty');
    await this.spaces.release();
    return this.state();
  }
}
