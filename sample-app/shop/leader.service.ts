import { Injectable, type OnApplicationBootstrap } from '@nestjs/common';
import { type LeaderElection, RedissonClient } from 'nestjs-redisson';

export const LEADER = 'shop-leader';

/** Every replica stands for election, and one at a time leads. A shutdown hands the lead over. */
@Injectable()
export class LeaderService implements OnApplicationBootstrap {
  private readonly election: LeaderElection;

  constructor(redisson: RedissonClient) {
    this.election = redisson.getLeaderElection(LEADER);
  }

  onApplicationBootstrap(): Promise<void> {
    return this.election.start(() => {
      // Work that only one replica may do starts here, and ends when the hold's signal aborts.
    });
  }
}
