/** So many schedules follow each other on one cluster. Each inherits what the last left behind. */
export const CHAIN = 5;

export const firstOfChain = (seed) => seed - ((seed - 1) % CHAIN);
