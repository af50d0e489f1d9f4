// Kubernetes' rules for names and labels, as in apimachinery's validation package.

const LABEL_PATTERN = '[a-z0-9]([-a-z0-9]*[a-z0-9])?';
export const DNS_LABEL = new RegExp(`^${LABEL_PATTERN}$`);
export const DNS_SUBDOMAIN = new RegExp(`^${LABEL_PATTERN}(\\.${LABEL_PATTERN})*$`);
const QUALIFIED_NAME = /^[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?$/;

export function isSubdomain(text: string, maxLength: number): boolean {
  return text.length <= maxLength && DNS_SUBDOMAIN.test(text);
}

export function isNamespaceName(text: string): boolean {
  return text.length <= 63 && DNS_LABEL.test(text);
}

export function isLabelKey(text: string): boolean {
  const [name = '', prefix, ...rest] = text.split('/').reverse();
  return QUALIFIED_NAME.test(name) && rest.length === 0 && (prefix === undefined || isSubdomain(prefix, 253));
}

export function isLabelValue(text: string): boolean {
  return text === '' || QUALIFIED_NAME.test(text);
}
