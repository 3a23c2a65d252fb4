//! Reads a backlog from Markdown.
