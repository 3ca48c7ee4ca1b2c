"""Public datasets: their layouts, terms and downloads."""
