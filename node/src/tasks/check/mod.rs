//! Runs the check of a branch.
