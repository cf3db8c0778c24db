import ts from 'typescript';

export function readConfig(file) {
  return ts.getParsedCommandLineOfConfigFile(file, undefined, {
    ...ts.sys,
    onUnRecoverableConfigFileDiagnostic(diagnostic) {
      throw new Error(textOf(diagnostic));
    },
  });
}

/** A program whose roots are the given texts, by absolute path. They need not be on the disk. */
export function programOf(texts, options) {
  const host = ts.createCompilerHost(options);
  host.fileExists = (file) => texts.has(file) || ts.sys.fileExists(file);
  host.readFile = (file) => texts.get(file) ?? ts.sys.readFile(file);
  return ts.createProgram([...texts.keys()], options, host);
}

export function textOf(diagnostic) {
  return ts.flattenDiagnosticMessageText(diagnostic.messageText, '\n');
}
