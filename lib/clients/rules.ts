export const DAY = 24 * 60 * 60 * 1000;

/** A client's name is its certificate's common name, which X.509 holds to 64 characters. */
export const CLIENT_NAME = /^[A-Za-z0-9][\w.:@-]{0,63}$/;
export const CLIENT_NAME_RULE = '1 to 64 letters, digits or any of . _ : @ -, starting with a letter or a digit';

export const DEFAULT_DAYS = 365;
export const MOST_DAYS = 3650;
/** A secret is renewed at half of its life, which must be well before the alarm. */
export const LEAST_MANAGED_DAYS = 60;
