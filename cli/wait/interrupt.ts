/**
 * Resolves when the user asks us to stop. Ctrl-C can arrive twice, from the terminal and through npm, so the
 * handlers stay and a second signal does nothing.
 */
export function waitForInterrupt(): Promise<void> {
  return new Promise((resolve) => {
    for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, () => resolve());
  });
}
