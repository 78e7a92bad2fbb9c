import { splitFlag } from '../cluster/model/flags.ts';

interface Harm {
  readonly name: RegExp;
  /** The values that do no harm. */
  readonly except?: RegExp;
  readonly effect: string;
}

const OFF = /^(0|f|false)$/i;

/** Flags that etcd takes, and that the first release let through, but that break something of etcd-warden's. */
const HARMS: readonly Harm[] = [
  {
    name: /^--log-outputs$/,
    except: /^(default|std(err|out)(,std(err|out))?)$/,
    effect: "takes etcd's log away from the agent, which reads why etcd exited there, and from CloudWatch",
  },
  { name: /^--enable-log-rotation$/, except: OFF, effect: 'needs a log file, which the agent does not read' },
  { name: /^--log-format$/, except: /^json$/, effect: 'keeps the agent from reading why etcd exited' },
  {
    name: /^--listen-client-http-urls$/,
    effect: 'takes the HTTP gateway off the client port, and the metrics that the agent and the controller read there',
  },
  { name: /^--client-crl-file$/, effect: 'takes the place of the list of revoked certificates' },
  {
    name: /^--client-cert-allowed-hostname$/,
    effect: 'locks out the agent and the controller, whose certificates name no host',
  },
  {
    name: /^--peer-cert-allowed-(cn|hostname)$/,
    effect: "locks out new members, whose certificates name only their seat's random name and their addresses",
  },
  {
    name: /^--(peer-)?client-(cert|key)-file$/,
    effect: 'has etcd present a certificate that the agent neither renews nor rotates',
  },
  {
    name: /^--strict-reconfig-check$/,
    except: /^(1|t|true)$/i,
    effect: 'lets a membership change that arrives late cost the quorum',
  },
  {
    name: /^--max-learners$/,
    except: /^[1-9]\d*$/,
    effect: 'keeps new members from joining, which they do as learners',
  },
  { name: /^--proxy$/, except: /^off$/, effect: 'starts a proxy in place of a new member' },
  { name: /^--(version|help|h)$/, effect: 'makes etcd exit at once' },
];

export interface HarmfulFlag {
  readonly name: string;
  /** A clause that names the flag and its effect. */
  readonly why: string;
}

/** Of a flag that is repeated, only the last counts, as it does for etcd. */
export function harmfulFlagsIn(flags: readonly string[]): HarmfulFlag[] {
  const last = new Map(flags.map(splitFlag).map(({ name, value }) => [name, value]));
  return [...last].flatMap(([name, value]) => {
    const harm = HARMS.find((it) => it.name.test(name) && !it.except?.test(value));
    return harm ? { name, why: `${name} ${harm.effect}` } : [];
  });
}
