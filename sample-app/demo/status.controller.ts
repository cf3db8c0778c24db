import { Controller, Get } from '@nestjs/common';
import { RedissonClient } from 'nestjs-redisson';
import { settings } from '../settings.js';
import { LEADER } from '../shop/leader.service.js';
import { type Replica, Replicas } from './replicas.service.js';

interface Status {
  servedBy: string;
  replicas: (Replica & { leads: boolean })[];
  locks: { name: string; mode: string; holders: string[]; waiters: string[] }[];
}

/** Who holds what and who waits, as Redis has it now. */
@Controller('demo/status')
export class StatusController {
  constructor(
    private readonly redisson: RedissonClient,
    private readonly replicas: Replicas,
  ) {}

  @Get()
  async status(): Promise<Status> {
    const [replicas, all, locks] = await Promise.all([
      this.replicas.both(),
      this.replicas.all(),
      this.redisson.listLocks(),
    ]);
    const who = ({ pid }: { pid: number | null }): string =>
      all.find((one) => one.pid === pid)?.name ?? 'other';
    const leader = locks.find(({ name }) => name === LEADER)?.holders[0];
    return {
      servedBy: settings().name,
      replicas: replicas.map((replica) => ({ ...replica, leads: replica.pid === leader?.pid })),
      locks: locks.map(({ name, mode, holders, waiters }) => ({
        name,
        mode,
        holders: holders.map(who),
        waiters: waiters.map(who),
      })),
    };
  }
}
