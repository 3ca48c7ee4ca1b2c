"""Export of trained weights to deployable model files."""
