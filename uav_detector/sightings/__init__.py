"""From observations to one record for each target."""
