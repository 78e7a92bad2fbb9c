import { buildBundles, bundlesAreCurrent } from './bundles.ts';

// Builds dist/bundles, unless it was built from these very sources.

if (!bundlesAreCurrent()) await buildBundles();
