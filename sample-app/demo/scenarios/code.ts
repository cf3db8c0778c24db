import { readFileSync } from 'node:fs';
import { sourcePath } from '../../settings.js';

export interface CodeLine {
  text: string;
  role: 'plain' | 'comment' | 'marked';
}

const OTHER_IMPORTS = /^import [^;]+ from '(?!nestjs-redisson')[^']+';\n/gm;
const COMMENT = /^\s*(\/\/|\/\*|\*)/;

/** A pattern's file as the page shows it: whole, but for the imports from elsewhere than the library. */
export function readCode(file: string, marked: string[]): CodeLine[] {
  const source = readFileSync(sourcePath(file), 'utf8').replaceAll('\r\n', '\n');
  const lines = source.replace(OTHER_IMPORTS, '').trim().split('\n');
  return lines.map((text) => {
    if (COMMENT.test(text)) return { text, role: 'comment' };
    return { text, role: marked.some((part) => text.includes(part)) ? 'marked' : 'plain' };
  });
}
