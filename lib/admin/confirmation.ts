/** Whether the operator has said to go ahead. Another cluster's name is an error, and never a request for a preview. */
export function checkConfirmation(confirm: string | undefined, cluster: string): boolean {
  if (confirm === undefined || confirm === cluster) return confirm === cluster;
  throw new Error(`The confirmation "${confirm}" is not this cluster's name, ${cluster}. Nothing was changed`);
}
