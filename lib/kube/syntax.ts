export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
const LABEL_WORD = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;

export function isSubdomain(text: string, longest: number): boolean {
  return text.length <= longest && text.split('.').every((part) => DNS_LABEL.test(part));
}

export function isNamespaceName(text: string): boolean {
  return text.length <= 63 && DNS_LABEL.test(text);
}

export function isLabelKey(text: string): boolean {
  const [word = '', prefix, ...rest] = text.split('/').reverse();
  return LABEL_WORD.test(word) && rest.length === 0 && (prefix === undefined || isSubdomain(prefix, 253));
}

export function isLabelValue(text: string): boolean {
  return text === '' || LABEL_WORD.test(text);
}
