"""From the options of one split to its plan: pinning the inputs, the fingerprint, and joining members with labels."""
