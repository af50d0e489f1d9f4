import type { Notification } from '../../api/notifier.ts';
import { UNSAFE } from '../../base/control-characters.ts';
import { headlineOf } from '../words.ts';
import { call, type Endpoint } from './http.ts';
import type { Send } from './receiver.ts';

/** The three characters with which Slack writes mentions and links. */
function asText(text: string): string {
  return text.replace(UNSAFE, ' ').replaceAll('&', '&amp;').replaceAll('<', '&lt;').replaceAll('>', '&gt;');
}

/**
 * Slack's markup has no escape for `*`, `_` or a backtick, so markup is off throughout. A section holds 3,000
 * characters, which a journal's message stays under even if each character is escaped.
 */
export function slackPayload(notification: Notification): object {
  const { message, command } = notification;
  const lines = [headlineOf(notification), message, command && `Next: ${command}`].flatMap((line) =>
    line ? asText(line) : [],
  );
  return {
    text: lines.join('\n'),
    mrkdwn: false,
    unfurl_links: false,
    unfurl_media: false,
    blocks: lines.map((text) => ({ type: 'section', text: { type: 'plain_text', text, emoji: false } })),
  };
}

export function slack(endpoint: Endpoint): Send {
  return async (notification) => {
    const headers = { 'content-type': 'application/json; charset=utf-8' };
    await call(endpoint, { headers, body: JSON.stringify(slackPayload(notification)) });
  };
}
