import { isRecord, type JsonObject } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import { SourceError } from '../manifests/manifest.ts';
import { parseYaml } from '../manifests/read.ts';
import { adviceFor, NO_SUCH_SETTING } from './advice.ts';
import { NotConvertible, type Note, titleOf } from './app.ts';

interface Reading {
  readonly object: string;
  readonly taken: Set<string>;
  /** The maps and lists above what was asked for. */
  readonly opened: Set<string>;
  readonly notes: Note[];
}

/** Reads another tool's object and remembers what was read, so that `notes` can name every field that was not. */
export class Fields {
  readonly path: string;
  readonly #value: unknown;
  readonly #reading: Reading;

  private constructor(value: unknown, path: string, reading: Reading) {
    this.#value = value ?? undefined;
    this.path = path;
    this.#reading = reading;
  }

  /** `prefix` is where the object's `spec` stands in what `title` names. */
  static of(object: KubeObject, title = titleOf(object), prefix = 'spec'): Fields {
    return new Fields(object.spec, prefix, { object: title, taken: new Set(), opened: new Set(), notes: [] });
  }

  get exists(): boolean {
    return this.#value !== undefined;
  }

  /** The field at a path with dots. */
  at(path: string): Fields {
    return path.split('.').reduce<Fields>((parent, key) => {
      const value = parent.#value;
      if (value !== undefined && !isRecord(value)) parent.refuse('it must be a map');
      this.#reading.opened.add(parent.path);
      return new Fields((value as JsonObject | undefined)?.[key], `${parent.path}.${key}`, this.#reading);
    }, this);
  }

  /** The same field with another value, whose reads count for this one. */
  changed(change: (value: unknown) => unknown): Fields {
    return new Fields(change(this.#value), this.path, this.#reading);
  }

  /** The whole value, which then counts as carried over. */
  take(path?: string): unknown {
    const field = path ? this.at(path) : this;
    this.#reading.taken.add(field.path);
    return field.#value;
  }

  text(path?: string): string | undefined {
    const value = this.take(path);
    if (typeof value === 'object') (path ? this.at(path) : this).refuse('it must be text');
    return value === undefined || value === '' ? undefined : String(value);
  }

  required(path: string): string {
    return this.text(path) ?? this.at(path).refuse('it is missing');
  }

  flag(path: string): boolean {
    return this.text(path) === 'true';
  }

  map(path: string): JsonObject {
    const value = this.take(path) ?? {};
    return isRecord(value) ? value : this.at(path).refuse('it must be a map');
  }

  texts(path: string): string[] {
    return this.list(path).flatMap((item) => item.text() ?? []);
  }

  list(path: string): Fields[] {
    const field = this.at(path);
    const items = field.#value ?? [];
    if (!Array.isArray(items)) return field.refuse('it must be a list');
    this.#reading.opened.add(field.path);
    return items.map((item, index) => new Fields(item, `${field.path}[${index}]`, this.#reading));
  }

  /** The documents of a field that holds YAML. The parser's message is left out, since it may quote a password. */
  yaml(path: string): unknown[] {
    const value = this.take(path);
    try {
      return typeof value === 'string' ? parseYaml(value, path) : value === undefined ? [] : [value];
    } catch (error) {
      if (!(error instanceof SourceError)) throw error;
      return this.at(path).refuse('it is not valid YAML');
    }
  }

  note(advice: string): void {
    this.#reading.notes.push({ object: this.#reading.object, field: this.path, advice });
  }

  refuse(advice: string): never {
    throw new NotConvertible(this.path, advice);
  }

  /** The notes that were made, and one for each field that was not read. */
  notes(): Note[] {
    const { object, taken, opened, notes } = this.#reading;
    const unread = (value: unknown, field: string): Note[] => {
      if (value === undefined || value === null || taken.has(field)) return [];
      if (!opened.has(field)) return [{ object, field, advice: adviceFor(field) ?? NO_SUCH_SETTING }];
      return Object.entries(value).flatMap(([key, item]) =>
        unread(item, Array.isArray(value) ? `${field}[${key}]` : `${field}.${key}`),
      );
    };
    return [...notes, ...unread(this.#value, this.path)];
  }
}
