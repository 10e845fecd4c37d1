"""Tests a machine before it is trusted: plants known changes, and sees what the real loop and judge make of them."""
