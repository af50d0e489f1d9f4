import { once } from '../base/once.ts';
import type { Builder } from './build.ts';
import type { Renderer } from './renderer.ts';

/** A Renderer that loads its code at the first render, so that a fleet with no chart or tree never does. */
export function lazyRenderer(loadBuilder: () => Promise<Builder>): Renderer {
  const builder = once(loadBuilder);
  const renderer = once(async () => {
    const { newRenderer } = await import('./render.ts');
    return newRenderer(async (build, options) => (await builder())(build, options));
  });
  return { render: async (request, options) => (await renderer()).render(request, options) };
}
