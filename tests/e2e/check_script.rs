//! `verify` with the check of the target branch.
