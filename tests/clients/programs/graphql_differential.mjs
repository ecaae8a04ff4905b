// usage: graphql_differential.mjs PROGRAM SEED COUNT
// Compares the root fields that PROGRAM (graphql-fields) reads with those of npm's graphql, on COUNT ordinary
// documents and three mutants of each. Prints the counts and the first differences as JSON.
import { execFileSync } from 'node:child_process';
import { parse, print, stripIgnoredCharacters } from 'graphql';

const [program, seed, count] = process.argv.slice(2);
let state = Number(seed);
const below = (limit) => Math.floor(((state = (state * 48271) % 0x7fffffff) / 0x7fffffff) * limit);
const pick = (...choices) => choices[below(choices.length)];
const maybe = (make) => (below(3) === 0 ? make() : []);
const some = (make, least = 1) => Array.from({ length: least + below(3) }, make).flat();

// These make lists of tokens.
const name = () => pick('a', 'b', 'c1', '_d', 'viewer', 'on', 'query', 'mutation', 'fragment', 'true', '__typename', '__schema');
const text = (...more) => some(() => pick('x', ' ', '}', '{', ')', '#', '...F0', 'mutation', 'é', '😀', '\t', ...more), 0).join('');
const string = () => pick(`"${text('\\"x', '\\\\x', '\\n', '\\/', '\\u0022', '\\u{1F600}', '\\ud83d\\ude00').replace(/\\"x/g, '$&$&')}"`,
  `"""x${text('\n', '\r\n', '\\x', '\\\\x')}"""`);
const members = (depth, constant) => some(() => [name(), ':', ...value(depth + 1, constant)]);
const value = (depth, constant) => pick(
  () => [pick('0', '-12', '1.5', '2e10', '-0.1E-3', name())], () => [string()], () => (constant ? ['null'] : ['$', name()]),
  () => (depth > 2 ? ['[', ']'] : ['[', ...some(() => value(depth + 1, constant), 0), ']']),
  () => (depth > 2 ? ['{', '}'] : ['{', ...members(depth, constant), '}']),
  () => ['{', name(), ':', '"""say "x" or ""y"" twice"""', '}'])();
const args = (constant) => maybe(() => ['(', ...members(0, constant), ')']);
const directives = (constant) => maybe(() => ['@', name(), ...args(constant)]);
const type = () => [...(below(3) ? [name()] : ['[', ...type(), ']']), ...maybe(() => ['!'])];
const field = (depth) => [...maybe(() => [name(), ':']), name(), ...args(), ...directives(), ...(depth < 3 ? maybe(() => selections(depth + 1)) : [])];
const selection = (depth) => pick(field, field, () => ['...', `F${below(3)}`, ...directives()],
  () => (depth < 3 ? ['...', ...maybe(() => ['on', name()]), ...directives(), ...selections(depth + 1)] : ['a']))(depth);
const selections = (depth) => ['{', ...some(() => selection(depth), 0), ...field(depth), '}'];
const variable = () => [...maybe(() => [string()]), '$', name(), ':', ...type(), ...maybe(() => ['=', ...value(0, true)]), ...directives(true)];
const operation = () => [...(below(4) === 0 ? [] : [...maybe(() => [string()]), pick('query', 'mutation', 'subscription'),
  ...maybe(() => [name()]), ...maybe(() => ['(', ...some(variable), ')']), ...directives()]), ...selections(0)];
const fragment = (number) => ['fragment', `F${number}`, 'on', name(), ...directives(), ...selections(0)];

function ordinary() {
  const tokens = [...maybe(() => fragment(below(3))), ...some(operation), ...[0, 1, 2].flatMap(fragment)];
  const gap = () => pick(' ', ' ', ' ', '\n', '\r\n', '\t', ', ', ' # a "b" } c\n', '#\r\n');
  const document = pick('', '', '\ufeff', '# é\n ') + tokens.map((token) => token + (/\W$/.test(token) && !token.endsWith('"') && below(2) ? '' : gap())).join('');
  return pick(() => document, () => document, () => print(parse(document)))();
}

const PIECES = ['"', '""', '"""', '\\', '\\"', '\\"""', '\\u', '\\u{', '#', '\n', '\r', '\0', '\f', '\u2028', '\ufeff', 'é', '\ud800',
  '{', '}', '(', ')', '[', ']', ':', '...', '.', '@', '$', '!', '=', '-', '0', 'e', ' on ', ' z ', '} mutation { z ', ' fragment F0 on T { z }',
  '#éééééééé z\n', '#😀😀😀😀 } z {\n', '#"\n', '#\r z\n', '(z:"\\\\")', '(z:"""\\\\""") z(z:"""z""")'];
function mutant(document) {
  for (let changes = 1 + below(3); changes > 0; changes--) {
    const at = below(document.length), from = below(document.length);
    document = document.slice(0, at) + pick(pick(...PIECES), pick(...PIECES), '', document.slice(from, from + below(20))) + document.slice(at + pick(0, 0, 1, below(8)));
  }
  return document;
}

function reference(document) {
  const { definitions } = parse(document), found = new Set();
  const collect = (kind, { selectionSet }, seen) => selectionSet.selections.forEach((one) => {
    if (one.kind === 'InlineFragment') return collect(kind, one, seen);
    if (one.kind === 'Field') return one.name.value === '__typename' || found.add(`${kind}:${one.name.value}`);
    if (seen.has(one.name.value)) return;
    seen.add(one.name.value);
    definitions.filter((each) => each.kind === 'FragmentDefinition' && each.name.value === one.name.value).forEach((each) => collect(kind, each, seen));
  });
  definitions.filter((each) => each.kind !== 'FragmentDefinition').forEach((each) => collect(each.operation, each, new Set()));
  return [...found].sort().join();
}

const cases = Array.from({ length: Number(count) }, ordinary).flatMap((document) => [
  { document, isOrdinary: true }, ...[document, document, stripIgnoredCharacters(document)].map((each) => ({ document: mutant(each) }))]);
const input = cases.map(({ document }) => `${JSON.stringify({ query: document })}\n`).join('');
const answers = execFileSync(program, { input, encoding: 'utf8', maxBuffer: 1 << 30 }).split('\n');
const report = { ordinary: 0, acceptedMutants: 0, refusedMutants: 0, differences: [] };
cases.forEach(({ document, isOrdinary }, place) => {
  const ours = answers[place];
  if (ours.startsWith('!') && !isOrdinary) return report.refusedMutants++;
  let theirs;
  try {
    theirs = reference(document);
  } catch (error) {
    theirs = error.message;
  }
  if (ours.split(',').sort().join() === theirs) report[isOrdinary ? 'ordinary' : 'acceptedMutants']++;
  else if (report.differences.length < 5) report.differences.push({ document, ours, theirs });
});
console.log(JSON.stringify(report));
