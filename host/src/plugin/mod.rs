//! The plugin directories and each plugin's life cycle.
