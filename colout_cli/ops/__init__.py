"""Pure functions on `N×C×H×W` arrays."""
