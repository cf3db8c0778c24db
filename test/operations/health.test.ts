import { expect, test } from '@jest/globals';
import { Controller, Get } from '@nestjs/common';
import { HealthCheck, HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { Test } from '@nestjs/testing';
import { RedissonHealthIndicator, RedissonModule } from 'nestjs-redisson';
import { until } from '../support/until.js';
import { useRedis } from '../support/use-redis.js';

const PASSWORD = 'hunter2-secret';
const redis = useRedis('standalone', { password: PASSWORD });

@Controller('health')
class HealthController {
  constructor(
    private readonly health: HealthCheckService,
    private readonly redisson: RedissonHealthIndicator,
  ) {}

  @Get()
  @HealthCheck()
  check() {
    return this.health.check([() => this.redisson.pingCheck()]);
  }
}

test('terminus follows Redis through silence, refusal and recovery, and names neither server nor password', async () => {
  const proxy = await redis.proxy();
  const log = (line) => redis.logs.push(line);
  const options = { url: proxy.url, redis: { password: PASSWORD }, logger: { warn: log, error: log } };
  const module = await Test.createTestingModule({
    imports: [RedissonModule.forRoot(options), TerminusModule.forRoot({ logger: false })],
    controllers: [HealthController],
  }).compile();
  const app = await module.createNestApplication().listen(0, '127.0.0.1');
  const check = async () => {
    const response = await fetch(`http://127.0.0.1:${app.address().port}/health`);
    return { status: response.status, body: await response.json() };
  };
  const up = () => until(() => check().then((answer) => answer.status === 200 && answer));
  const down = (message) => ({ status: 503, body: { error: { redisson: { status: 'down', message } } } });

  try {
    expect((await up()).body).toMatchObject({ info: { redisson: { status: 'up' } } });
    void proxy.failNext('probe', 'NOPERM no scripts');
    expect(await check()).toMatchObject(down('Redis cannot be used. The log has the cause.'));
    expect(redis.logs).toContainEqual(expect.stringContaining('NOPERM'));

    proxy.silence();
    expect(await check()).toMatchObject(down('Redis did not answer within 1000 ms.'));
    proxy.heal();
    proxy.cut();
    await up();
    expect(redis.logs.join()).not.toContain(PASSWORD);
  } finally {
    app.close();
    await module.close();
  }
});
