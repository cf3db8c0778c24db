import { Body, Controller, Get, GoneException, Post, Res } from '@nestjs/common';
import type { ServerResponse } from 'node:http';
import { z } from 'zod';
import { fileOf } from '../actors/patterns.js';
import { CACHE_SCENARIOS } from './cache-scenarios.js';
import { type CodeLine, readCode } from './code.js';
import { LOCK_SCENARIOS } from './lock-scenarios.js';
import type { Scenario } from './scenario.js';
import { type ScenarioResult, ScenarioRunner } from './scenario-runner.service.js';

type Listed = Record<string, Scenario & { topic: string; file: string; code: CodeLine[] }>;

function under(topic: string, scenarios: Record<string, Scenario>): Listed {
  return Object.fromEntries(
    Object.entries(scenarios).map(([name, scenario]) => {
      const file = fileOf(scenario.pattern);
      return [name, { topic, ...scenario, file, code: readCode(file, scenario.marked) }];
    }),
  );
}

const SCENARIOS = {
  ...under('Does the cache stay true?', CACHE_SCENARIOS),
  ...under('Is a lock enough?', LOCK_SCENARIOS),
};

const Run = z.strictObject({ scenario: z.enum(Object.keys(SCENARIOS)) });
type Run = z.infer<typeof Run>;

@Controller('demo/scenarios')
export class ScenariosController {
  constructor(private readonly runner: ScenarioRunner) {}

  @Get()
  list(): Listed {
    return SCENARIOS;
  }

  @Post()
  run(
    @Body({ schema: Run }) { scenario }: Run,
    @Res({ passthrough: true }) response: ServerResponse,
  ): Promise<ScenarioResult> {
    // The page hangs up when another scenario is picked.
    const hungUp = new AbortController();
    const hangUp = (): void => hungUp.abort(new GoneException('Nobody waits for this run'));
    if (response.closed) hangUp();
    else response.once('close', hangUp);
    return this.runner.run(SCENARIOS[scenario]!, hungUp.signal);
  }
}
