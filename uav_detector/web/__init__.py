"""The console: the live page of the node, and the web application of `serve`."""
