//! Compiles modules and runs them within their limits.
