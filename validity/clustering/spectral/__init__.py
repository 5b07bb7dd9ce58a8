"""NJW spectral clustering."""
