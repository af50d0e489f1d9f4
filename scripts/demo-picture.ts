// Runs the demo, and draws its first four steps as docs/demo.svg.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { stripVTControlCharacters } from 'node:util';

const ROOT = join(import.meta.dirname, '..');
const [CHARACTER_WIDTH, LINE_HEIGHT, MARGIN] = [7.9, 17, 16];
/** SVG attributes, by ANSI style code. */
const STYLES: Readonly<Record<string, string>> = {
  1: 'font-weight="bold" fill="#ffffff"',
  2: 'fill="#8b949e"',
  31: 'fill="#ff7b72"',
  32: 'fill="#56d364"',
  33: 'fill="#e3b341"',
  36: 'fill="#79c0ff"',
};

function svgLine(line: string, row: number): string {
  const [plain, ...styled] = line.replace(/[&<>]/g, (sign) => `&#${sign.charCodeAt(0)};`).split('\x1b[');
  const spans = styled.map((part) => {
    const [, code = '', text] = /^(\d+)m(.*)$/.exec(part) ?? [];
    return STYLES[code] ? `<tspan ${STYLES[code]}>${text}</tspan>` : text;
  });
  return `<text x="${MARGIN}" y="${MARGIN + (row + 0.75) * LINE_HEIGHT}" xml:space="preserve">${plain}${spans.join('')}</text>`;
}

// The demo provokes an error on purpose, so stderr goes to stdout to keep the order of lines.
const all = execFileSync('sh', ['-c', 'node dist/kubeferry.js demo --once 2>&1'], {
  cwd: ROOT,
  env: { ...process.env, FORCE_COLOR: '1', NO_COLOR: '' },
  encoding: 'utf8',
}).split('\n');
const texts = all.map((line) => stripVTControlCharacters(line));
const [from, to] = ['1. ', '5. '].map((step) => texts.findIndex((text) => text.startsWith(step)));
// Progress lines are left out, since a terminal erases them.
const lines = all.slice(from, to).filter((line) => !/^waiting for /.test(stripVTControlCharacters(line)));
const columns = Math.max(...lines.map((line) => stripVTControlCharacters(line).length));
const [width, height] = [Math.ceil(columns * CHARACTER_WIDTH) + 2 * MARGIN, lines.length * LINE_HEIGHT + MARGIN];

writeFileSync(
  join(ROOT, 'docs/demo.svg'),
  `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" viewBox="0 0 ${width} ${height}" font-family="ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace" font-size="13" fill="#d1d7e0">
<rect width="100%" height="100%" rx="8" fill="#151b23"/>
${lines.map(svgLine).join('\n')}
</svg>
`,
);
