"""The training data pipeline: frame cache, crop sampling and augmentation."""
