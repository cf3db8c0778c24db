#!/usr/bin/env node
import { InvalidArgumentError, messageOf } from '../core/errors.js';
import { HELP, parseCommandLine } from './command-line.js';
import { run } from './commands.js';
import { connect } from './connect.js';
import { printable } from './output.js';

// A reader such as `head` may leave before the end.
process.stdout.on('error', (error: NodeJS.ErrnoException) => process.exit(error.code === 'EPIPE' ? 0 : 1));

try {
  const commandLine = parseCommandLine(process.argv.slice(2), process.env);
  if (commandLine === 'help') {
    console.log(HELP);
  } else {
    const client = await connect(commandLine);
    await run(client, commandLine).finally(() => client.close());
  }
} catch (error) {
  console.error(printable(messageOf(error)));
  process.exitCode = error instanceof InvalidArgumentError ? 2 : 1;
}
