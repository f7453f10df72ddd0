"""From pixels to pair measurements: scanned region, texture, in-plane motion, correlation."""
