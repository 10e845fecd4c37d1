"""The product's own speed and error rates. docs/performance.md has the figures."""
