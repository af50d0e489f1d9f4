// Builds dist/. It also runs during `npm ci`.
import { execFile } from 'node:child_process';
import { chmodSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { promisify } from 'node:util';
import { type BuildOptions, build, type Plugin } from 'esbuild';
import { startReaper } from '../infra/local/reaper.ts';
import manifest from '../package.json' with { type: 'json' };
import { bundledPackages } from './bundled-packages.ts';
import { licencesOf } from './licences.ts';
import { sbomOf } from './sbom.ts';

interface BuildTarget extends BuildOptions {
  entry: string;
  /** A step that esbuild cannot do, run after it. */
  afterBuild?: () => unknown;
}

const ROOT = dirname(import.meta.dirname);
const DIST = join(ROOT, 'dist');
const BIN = 'kubeferry.js';
const CHUNKS = 'cli/chunks/';
/** A CLI that is running may still load the chunks of the build that it started from. A package must carry none. */
const KEEP_STALE_MS = ['pack', 'publish'].includes(process.env.npm_command ?? '') ? 0 : 3_600_000;

const staging = mkdtempSync(join(ROOT, '.dist-'));
const reaper = startReaper(staging);

/** fauxqs imports node:sqlite for a feature that we do not use, and loading it would slow the start of `run`. */
const dropUnusedSqlite: Plugin = {
  name: 'drop-unused-sqlite',
  setup: ({ onResolve }) => onResolve({ filter: /^node:sqlite$/ }, () => ({ external: true, sideEffects: false })),
};

/** client-node's kubeconfig reader imports the index of its generated API, of which it uses two names. */
const dropUnusedApis: Plugin = {
  name: 'drop-unused-apis',
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\.\/(models\/all|types\/ObjectParamAPI)\.js$/ }, ({ path, resolveDir }) =>
      resolveDir.includes('client-node') ? { path: join(resolveDir, path), sideEffects: false } : undefined,
    ),
};

/** ssh2 tries two native addons, which a bundle cannot hold, and does without them when they throw. */
const dropSshAddons: Plugin = {
  name: 'drop-ssh-addons',
  setup: ({ onResolve, onLoad }) => {
    onResolve({ filter: /^cpu-features$|sshcrypto\.node$/ }, ({ path }) => ({ path, namespace: 'ssh-addon' }));
    onLoad({ filter: /^/, namespace: 'ssh-addon' }, () => ({ contents: 'throw new Error("not bundled")' }));
  },
};

const COMMON: BuildOptions = {
  plugins: [dropSshAddons],
  absWorkingDir: ROOT,
  bundle: true,
  platform: 'node',
  format: 'esm',
  target: 'node26',
  minifySyntax: true,
  minifyWhitespace: true,
  minifyIdentifiers: true,
  // Libraries name their errors after their classes.
  keepNames: true,
  // The AWS SDK can be tree-shaken only in its ESM form.
  mainFields: ['module', 'main'],
  // Bundled CommonJS still requires Node's own modules.
  banner: {
    js: "import{createRequire as __createRequire}from'node:module';const require=__createRequire(import.meta.url);",
  },
  logLevel: 'warning',
  // Their full texts go into a file of their own.
  legalComments: 'none',
};

const TARGETS: BuildTarget[] = [
  {
    entry: 'cli/bin.ts',
    outfile: join(staging, BIN),
    banner: {},
    afterBuild: () => chmodSync(join(staging, BIN), 0o755),
  },
  {
    entry: 'cli/main.ts',
    outdir: join(staging, 'cli'),
    splitting: true,
    // `keepNames` would slow every command's start more than unminified identifiers do.
    minifyIdentifiers: false,
    keepNames: false,
    chunkNames: 'chunks/[name]-[hash]',
    plugins: [dropUnusedSqlite, dropUnusedApis, dropSshAddons],
  },
  ...['watch', 'place', 'apply', 'retry', 'prepare', 'render', 'pull', 'notify', 'webhook'].map((name) => ({
    entry: `functions/${name}/lambda.ts`,
    outfile: join(staging, 'functions', name, 'index.mjs'),
  })),
  {
    entry: 'infra/aws/index.ts',
    outfile: join(staging, 'aws/index.js'),
    external: ['aws-cdk-lib', 'constructs'],
    minifySyntax: false,
    minifyWhitespace: false,
    minifyIdentifiers: false,
    keepNames: false,
    afterBuild: emitDeclarations,
  },
];

async function emitDeclarations(): Promise<void> {
  const args = ['--project', 'scripts/tsconfig.declarations.json', '--outDir', join(staging, 'types')];
  await promisify(execFile)(join(ROOT, 'node_modules/.bin/tsc'), args, { cwd: ROOT }).catch((error) => {
    throw new Error(`tsc could not write the declarations:\n${error.stdout}${error.stderr}`);
  });
}

/** Builds one target, and returns the source files of which some code is in the output. */
async function buildTarget({ entry, afterBuild, ...options }: BuildTarget): Promise<string[]> {
  const { metafile } = await build({ ...COMMON, ...options, entryPoints: [entry], metafile: true });
  await afterBuild?.();
  const inputs = Object.values(metafile.outputs).flatMap((output) => Object.entries(output.inputs));
  return inputs.filter(([, { bytesInOutput }]) => bytesInOutput > 0).map(([file]) => join(ROOT, file));
}

function filesIn(directory: string): string[] {
  return readdirSync(directory, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => relative(directory, join(entry.parentPath, entry.name)));
}

/** Each file is replaced in one step, and after the files that it loads, so dist/ can be run throughout. */
function publish(): void {
  const rank = (file: string) => (file.startsWith(CHUNKS) ? 0 : file === BIN ? 2 : 1);
  const built = new Set(filesIn(staging).sort((a, b) => rank(a) - rank(b)));
  for (const file of built) {
    mkdirSync(dirname(join(DIST, file)), { recursive: true });
    renameSync(join(staging, file), join(DIST, file));
  }
  for (const file of filesIn(DIST).filter((file) => !built.has(file))) {
    const written = statSync(join(DIST, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
    if (Date.now() - written >= KEEP_STALE_MS) rmSync(join(DIST, file), { force: true });
  }
}

const bundled = await Promise.all(TARGETS.map(buildTarget));
const packages = bundledPackages(bundled.flat());
writeFileSync(join(staging, 'THIRD-PARTY-LICENSES.txt'), licencesOf(packages));
writeFileSync(join(staging, 'sbom.cdx.json'), sbomOf(manifest, packages));
publish();
await reaper.reap();
