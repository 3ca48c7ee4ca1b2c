"""A drawn scene, and a survey flight over it."""
