import { expect, test } from '@jest/globals';
import { compilerOptions, project } from './project.js';

test('check:docs checks each block alone, and names the page and line', async () => {
  const block = (language, code) => `\`\`\`${language}\n${code}\n\`\`\`\n`;
  const { run } = await project({
    'tsconfig.json': JSON.stringify({ compilerOptions }),
    'README.md': block('ts', 'const one = 1;') + block('sh', 'npm test') + block('ts', 'const one = 2;'),
    'docs/page.md': `# Page\n${block('ts', 'const two = 2;\none + two;')}`,
  });
  expect(await run('check-docs')).toEqual([1, "docs/page.md:4: Cannot find name 'one'.\n"]);
});
