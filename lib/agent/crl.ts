// A certificate revocation list (RFC 5280), as DER in hex. etcd takes only the serials from it: 3.5 to 3.7 check neither
// its issuer nor its signature nor its dates, and from 3.6 read no PEM. So it is unsigned, which lets an instance write it
// without an authority's key, and the same serials always give the same bytes.

const [INTEGER, BIT_STRING, OID, UTF8, UTC_TIME, GENERALIZED_TIME, SEQUENCE, SET] = [2, 3, 6, 12, 23, 24, 48, 49];

function bytesOf(number: number): string {
  const digits = number.toString(16);
  return digits.length % 2 === 0 ? digits : `0${digits}`;
}

function der(tag: number, ...parts: string[]): string {
  const body = parts.join('');
  const length = bytesOf(body.length / 2);
  return bytesOf(tag) + (body.length / 2 < 0x80 ? '' : bytesOf(0x80 + length.length / 2)) + length + body;
}

const text = (tag: number, value: string): string => der(tag, Buffer.from(value).toString('hex'));

const VERSION_2 = der(INTEGER, '01');
const ECDSA_WITH_SHA256 = der(SEQUENCE, der(OID, '2a8648ce3d040302'));
const COMMON_NAME = der(OID, '550403');
const ISSUER = der(SEQUENCE, der(SET, der(SEQUENCE, COMMON_NAME, text(UTF8, 'etcd-warden'))));
const LONG_AGO = text(UTC_TIME, '700101000000Z');
const NEVER = text(GENERALIZED_TIME, '99991231235959Z');
const ENTRY = new RegExp(`30..02..((?:..){1,21}?)${LONG_AGO}`, 'g');

export function encodeCrl(serials: Iterable<string>): string {
  const entries = [...new Set(serials)]
    .toSorted()
    .map((serial) => der(SEQUENCE, der(INTEGER, /^[89a-f]/.test(serial) ? '00' : '', serial), LONG_AGO));
  const revoked = entries.length > 0 ? der(SEQUENCE, entries.join('')) : '';
  const list = der(SEQUENCE, VERSION_2, ECDSA_WITH_SHA256, ISSUER, LONG_AGO, NEVER, revoked);
  return der(SEQUENCE, list, ECDSA_WITH_SHA256, der(BIT_STRING, '00'));
}

let lastDecoded: { readonly hex: string; readonly serials: readonly string[] | undefined } | undefined;

/** Nothing, unless it is exactly what `encodeCrl` writes. The agent reads the same bytes again and again. */
export function decodeCrl(hex: string): readonly string[] | undefined {
  if (lastDecoded?.hex !== hex) lastDecoded = { hex, serials: serialsIn(hex) };
  return lastDecoded.serials;
}

function serialsIn(hex: string): string[] | undefined {
  const after = hex.slice(hex.indexOf(NEVER) + NEVER.length);
  // Past the tag and the length of the sequence that holds the entries.
  const lengthBytes = Math.max(0, Number.parseInt(after.slice(2, 4), 16) - 0x80);
  const serials = [...after.slice(4 + 2 * lengthBytes).matchAll(ENTRY)].map(([, serial = '']) =>
    serial.replace(/^00(?=.)/, ''),
  );
  return encodeCrl(serials) === hex ? serials : undefined;
}
