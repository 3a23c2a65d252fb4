//! Asks an engine which attempt of a round is the best.
