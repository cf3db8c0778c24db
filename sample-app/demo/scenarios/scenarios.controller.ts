import { Body, Controller, Get, Post } from '@nestjs/common';
import { z } from 'zod';
import { CACHE_SCENARIOS } from './cache-scenarios.js';
import { LOCK_SCENARIOS } from './lock-scenarios.js';
import type { Scenario } from './scenario.js';
import { type ScenarioResult, ScenarioRunner } from './scenario-runner.service.js';

type Listed = Record<string, Scenario & { topic: string }>;

function under(topic: string, scenarios: Record<string, Scenario>): Listed {
  return Object.fromEntries(Object.entries(scenarios).map(([name, one]) => [name, { topic, ...one }]));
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
  run(@Body({ schema: Run }) { scenario }: Run): Promise<ScenarioResult> {
    return this.runner.run(SCENARIOS[scenario]!);
  }
}
